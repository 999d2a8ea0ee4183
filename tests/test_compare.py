import json

import pytest

T_4 = 2.776445  # Student's t, 97.5%, 4 degrees of freedom


def runs(row, hits, seed=0, **changes):
    """A run for each subject, who gets that many of 20 pictures right."""
    about = {"dataset": "things-eeg", "split": "within-subject", "protocol": "zero-shot", "simulated": False}
    return [
        about
        | {"row": row, "method": row, "run": f"{row}{number}{seed}", "subject": f"sub-{number:02d}", "seed": seed}
        | {"test_pictures": "same", "hits": {"top1": [1] * count + [0] * (20 - count), "top5": [1] * 20}}
        | changes
        for number, count in enumerate(hits, 1)
    ]


def saved(project, results, name="r.json", **more):
    (project.root / name).write_text(json.dumps({"results": results, **more}))
    return project


BASE = runs("base", [10, 4, 7, 12, 9])
UP = runs("up", [11, 6, 10, 16, 14])  # by 1, 2, 3, 4, 5
MIXED = runs("mixed", [9, 6, 10, 16, 14])  # by -1, 2, 3, 4, 5
EVEN = runs("even", [11, 6, 4, 16, 5])  # by 1, 2, -3, 4, -4


def test_difference_interval_and_p(empty):
    found = saved(empty, BASE + UP).json("compare r.json")
    (only,) = found["comparisons"]
    margin = T_4 * (2.5 / 5) ** 0.5
    assert (found["unit"], found["n"], only["baseline"], only["better"]) == ("subject", 5, "base", 5)
    assert [20 * only[name] for name in ("difference", "low", "high")] == pytest.approx([3, 3 - margin, 3 + margin])
    assert only["p"] == only["p_holm"] == 2 / 32  # only all plus and all minus are as extreme
    text = empty.ok("compare r.json --row up base").stdout
    assert "-15.0 (-24.8 to -5.2)" in text
    assert "The unit is the subject (n = 5)" in text


def test_seeds_add_no_evidence(empty):
    seeds = [*runs("up", [12, 8, 10, 16, 11], 1), *runs("up", [10, 4, 10, 16, 17], 2)]
    once = saved(empty, BASE + UP).json("compare r.json")
    thrice = saved(empty, BASE + UP + seeds).json("compare r.json")
    assert thrice["n"] == 5
    assert thrice["comparisons"] == [pytest.approx(once["comparisons"][0])]


def test_holm_corrects_for_every_comparison(empty):
    found = saved(empty, BASE + MIXED + EVEN + UP).json("compare r.json")["comparisons"]
    assert [(each["p"], each["p_holm"]) for each in found] == [(4 / 32, 8 / 32), (1, 1), (2 / 32, 6 / 32)]
    wide = empty.json("compare r.json --row base up mixed --all-pairs --topk 1 5")["comparisons"]
    assert [each["p_holm"] for each in wide] == [12 / 32, 1, 20 / 32, 1, 1, 1]
    assert (wide[1]["measure"], wide[1]["low"], wide[1]["high"]) == ("top5", 0, 0)


def test_sums_that_tie_on_paper_tie_in_the_test(empty):
    # Any signs on 1, 2, 3, 1 sum to 1 or more in size. On 1, 2, 0, 1, twelve of the 16 sum to 2 or more.
    results = runs("a", [13, 4, 17, 6]) + runs("b", [14, 6, 14, 7]) + runs("c", [14, 6, 17, 5])
    found = saved(empty, results).json("compare r.json")["comparisons"]
    assert [each["p"] for each in found] == [1, 12 / 16]


def test_one_subject_is_compared_picture_by_picture(empty):
    found = saved(empty, BASE + UP).json("compare r.json --subject 4")
    (only,) = found["comparisons"]
    assert (found["unit"], found["n"], only["better"], only["worse"]) == ("test picture", 20, 4, 0)
    assert only["p"] == pytest.approx(2 / 2**4, abs=0.01)  # McNemar's exact test
    assert "sub-04 alone" in empty.ok("compare r.json --subject 4").stdout


def test_paired_compares_with_itself_and_is_marked(empty):
    saved(empty, runs("a", [1, 2], protocol="paired", simulated=True), "x.json")
    saved(empty, runs("a", [3, 5], protocol="paired", simulated=True), "y.json")
    text = empty.ok("compare x.json y.json").stdout
    assert "'x:a', 'y:a': paired, within-subject, SIMULATED data." in text
    assert "PAIRED" in text


@pytest.mark.parametrize(
    ("other", "options", "expected"),
    [
        (runs("b", [1] * 5, protocol="paired"), "", "scored zero-shot and paired"),
        (runs("b", [1] * 5, test_pictures="other"), "", "other test pictures for sub-01"),
        (runs("b", [1] * 5, simulated=True), "", "one ran on simulated data"),
        (runs("b", [1] * 5, dataset="things-meg"), "", "things-eeg and things-meg"),
        (runs("b", [1] * 4), "", "has sub-05. Name the subjects they share"),
        (runs("b", [1] * 5) + runs("b", [1], 1, protocol="paired"), "", "differ in protocol"),
        (runs("b", [1] * 5) + runs("b", [1]), "", "2 runs of sub-01 with seed 0"),
        ([], "", "two methods or more"),
        ([{"row": "b"}], "", "r.json holds no sweep's results"),
        (UP, "--row bass up", "Did you mean 'base'?"),
        (UP, "--row up up", "same name"),
        (UP, "--subject 9", "no run of sub-09"),
        (UP, "--topk 2", "choose 1, 5 or both"),
        (UP, "--run a=", "write NAME=KEY,KEY"),
        (UP, "--run a=abc", "no model with key 'abc'"),
    ],
)
def test_refusals(empty, other, options, expected):
    assert expected in saved(empty, BASE + other).fails("compare r.json", options)


def test_a_row_with_a_failed_run_is_refused(empty):
    saved(empty, BASE + UP + EVEN, failed=[{"row": "up"}])
    assert "A run of 'up' failed" in empty.fails("compare r.json")
    assert empty.json("compare r.json --row base even")["comparisons"][0]["difference"] == pytest.approx(0)


def test_rows_of_a_sweep_and_their_keys_agree(empty, simulated):
    empty.with_data(simulated("nice"))
    (empty.root / "s.toml").write_text(
        'subjects = [1, 2]\ntrain = { preset = "paper", image_network = "small", epochs = 1 }\n'
        'row = [{ name = "a", train.fusion = "centre" }, { name = "b", train.fusion = "saliency" }]'
    )
    results = empty.json("sweep s.toml --out .")["results"]
    keys = "--run a={},{} b={},{}".format(*(each["run"] for each in results))
    found = empty.json("compare s.json")
    a1, a2, b1, b2 = (each["top1"] for each in results)
    assert found["comparisons"][0]["difference"] == pytest.approx((b1 + b2 - a1 - a2) / 2)
    assert empty.json("compare", keys) == found
    crossed = "--run a={0},{3} b={2},{1}".format(*(each["run"] for each in results))
    assert "of 'a' differ in more than subject and seed" in empty.fails("compare", crossed)

    # The same names, but one test picture now shows something else.
    picture = min(path for path in empty.data.rglob("*.jpg") if "test" in path.relative_to(empty.data).as_posix())
    picture.write_bytes(picture.read_bytes() + b"\0")
    again = empty.json("sweep s.toml --row b --subject 1")["results"]
    assert "other test pictures" in empty.fails("compare --run", results[0]["run"], again[0]["run"])
