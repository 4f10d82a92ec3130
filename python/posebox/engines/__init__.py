"""The engines that run Caffe's files. Nothing outside this package imports caffe, torch or ONNX."""
