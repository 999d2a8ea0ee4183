from caia_cli.help_pages import Sections, app_of
from caia_cli.reconstruct import decode, encode, evaluate, fit, prepare, refine, report, run

ABOUT = """Redraw what a person saw, from fMRI, EEG or MEG.

Without real data, first run 'caia simulate nsd data/nsd --layout brain-diffuser'.

Example: caia reconstruct run nsd --source data/nsd --subject 1
"""
SECTIONS: Sections = {
    "All at once": {"run": run.run},
    "Or step by step": {
        "prepare": prepare.prepare,
        "encode": encode.encode,
        "fit": fit.fit,
        "decode": decode.decode,
        "refine": refine.refine,
    },
    "See the results": {"eval": evaluate.evaluate, "report": report.report},
}

app = app_of(SECTIONS, ABOUT)
