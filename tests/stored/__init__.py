"""A tiny model and its run folder in format 1, trained on the synthetic demo set.

Every later version must open them and give the same detections, so never regenerate them. A new
format gets files of its own beside these.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
MODEL, RUN, PHOTO = FOLDER / "format-1.chiedge", FOLDER / "format-1-run", FOLDER / "signs.png"
EXPECTED, EXPECTED_OF_RUN = json.loads((FOLDER / "format-1.json").read_text()).values()
