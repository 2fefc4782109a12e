"""TensorFlow's graphs, read without TensorFlow."""
