import pytest
from hypothesis import given
from hypothesis import strategies as st

from chiedge.camera.redact import redact


def test_the_host_is_kept_so_that_messages_stay_useful():
    assert redact("rtsp://admin:pw@porch.local:554/live?key=1") == "rtsp://porch.local:554"
    assert redact("clips/12:30.avi") == "clips/12:30.avi"


@pytest.mark.parametrize(
    "template",
    [
        "rtsp://admin:{}@camera/live",
        "http://camera/video.cgi?user=admin&pwd={}",
        "rtsp://camera/user=admin_password={}_channel=1",
        "rtsp:/admin:{}@camera/live",
        "admin:{}@camera/live",
    ],
)
@given(password=st.text("Z9@/?#:% \n", min_size=1))
def test_no_part_of_a_password_is_shown(template, password):
    assert not {"Z", "9"} & set(redact(template.format(password)))
