"""The stages of caia. Importing a package here never imports torch; its `build` module may."""
