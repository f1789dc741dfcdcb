import dataclasses
import shutil

import numpy as np
import pytest

import tfx_audio
from tests.helpers import MODEL_2, put
from tfx_audio.storage.files import Storage
from tfx_audio.tasks import Classify, ModelCard, model_card


def test_no_flipped_bit_changes_what_a_card_says(tmp_path):
    storage = Storage.of()
    card = dataclasses.replace(ModelCard.read(storage, str(MODEL_2)), thresholds=[0.25, 0.5])
    card.write(storage, str(tmp_path))
    content, refused = (tmp_path / model_card.NAME).read_bytes(), 0
    for bit in range(8 * len(content)):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        put(tmp_path / model_card.NAME, bytes(flipped))
        try:
            assert ModelCard.read(storage, str(tmp_path)) == card
        except tfx_audio.Error as error:
            refused += model_card.NAME in str(error)
    assert refused > 0.95 * 8 * len(content)


def test_a_card_with_no_checksum_is_checked_against_the_graphs_labels(tmp_path):
    path = shutil.copytree(MODEL_2, tmp_path / "model") / model_card.NAME
    path.write_text(path.read_text().replace("low", "lov"))
    with pytest.raises(tfx_audio.Error, match=r"tfx_audio\.json is damaged"):
        tfx_audio.load_model(tmp_path / "model")


def test_the_newest_whole_version_is_loaded(tmp_path):
    for version in ("9", "10", "11"):
        shutil.copytree(MODEL_2, tmp_path / "model" / version)
    (tmp_path / "model/11/saved_model.pb").unlink()
    (tmp_path / "model/12").mkdir()
    assert tfx_audio.load_model(tmp_path).path == f"{tmp_path}/model/10"


def test_a_stored_model_that_gives_logits_is_read_rightly():
    found = Classify().decode([(np.log([0.1, 0.6, 0.3]) - 5, 1)], ModelCard(1, [*"abc"], {}))
    assert found == {"label": "b", "score": 0.6}
