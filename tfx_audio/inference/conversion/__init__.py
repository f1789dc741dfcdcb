"""A pushed model as one file for LiteRT or ONNX Runtime."""
