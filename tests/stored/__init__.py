"""Tiny models and their run folders, trained on the synthetic demo set.

Those in format 2 have a classifier too. Their combination's constants were set, not fitted.
Those in format 3 are format 1's, with soft suppression set.

Every later version must open them and give the same results, so never regenerate them. A new
format gets files of its own beside these.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
MODEL, RUN, PHOTO = FOLDER / "format-1.chiedge", FOLDER / "format-1-run", FOLDER / "signs.png"
EXPECTED, EXPECTED_OF_RUN = json.loads((FOLDER / "format-1.json").read_text()).values()
CONTEXT_MODEL, CONTEXT_RUN = FOLDER / "format-2.chiedge", FOLDER / "format-2-run"
CONTEXT_EXPECTED = json.loads((FOLDER / "format-2.json").read_text())
FADING_MODEL, FADING_RUN = FOLDER / "format-3.chiedge", FOLDER / "format-3-run"
FADING_EXPECTED = json.loads((FOLDER / "format-3.json").read_text())
