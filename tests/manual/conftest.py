import shutil

import pytest

from tests.helpers import MODEL_2, ROOT, call, save, tone


@pytest.fixture(scope="session")
def manual_folder(tmp_path_factory, sounds):
    """What the manual's examples take for granted. Copy it before use."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(sounds, folder / "recordings")
    shutil.copytree(ROOT / "components", folder / "components")
    shutil.copytree(MODEL_2, folder / "out/model/1")
    save(folder / "new.wav", tone(4000, 350))
    call("export", MODEL_2, folder / "model.onnx", "--format", "onnx")
    return folder
