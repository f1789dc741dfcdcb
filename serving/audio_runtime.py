"""An MLServer runtime for a pushed model, of any task."""

import asyncio
import json

from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.errors import InferenceError
from mlserver.types import InferenceRequest, InferenceResponse

import tfx_audio


class AudioRuntime(MLModel):
    """Takes one clip as `waveform`, with its `sample_rate`, and gives its `result` as JSON."""

    async def load(self) -> bool:
        self._model = tfx_audio.load_model(self.settings.parameters.uri)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        given = {each.name: NumpyCodec.decode_input(each) for each in payload.inputs}
        if given.keys() != {"waveform", "sample_rate"}:
            raise InferenceError("Give the inputs waveform and sample_rate.")
        try:
            found = await asyncio.to_thread(
                self._model.predict, given["waveform"], given["sample_rate"].item()
            )
        except tfx_audio.Error as error:
            raise InferenceError(str(error)) from error
        result = StringCodec.encode_output("result", [json.dumps(found.to_dict())])
        return InferenceResponse(model_name=self.name, outputs=[result])
