"""Reading, log-mel and MFCC below TensorFlow: a C extension, and NumPy where it is not built."""
