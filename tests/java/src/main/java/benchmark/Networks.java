package benchmark;

import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Conv2DConfig;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Pooling2DConfig;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMActivations;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDataFormat;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDirectionMode;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMLayerConfig;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.weights.LSTMLayerWeights;
import org.nd4j.linalg.factory.Nd4j;

/** Graphs as a SameDiff user writes them. The input is `in` and the output `out`. */
final class Networks {
  private final SameDiff sd = SameDiff.create();

  static SameDiff named(String name) {
    Networks networks = new Networks();
    SDVariable result = switch (name) {
      case "mlp" -> networks.mlp();
      case "lenet" -> networks.lenet();
      case "lstm" -> networks.lstm();
      case "loop" -> networks.loop();
      default -> throw new IllegalArgumentException("there is no network " + name);
    };
    result.rename("out");
    return networks.sd;
  }

  private SDVariable mlp() {
    SDVariable x = sd.placeHolder("in", DataType.FLOAT, -1, 784);
    x = sd.nn().relu(dense(x, 784, 256), 0);
    x = sd.nn().relu(dense(x, 256, 128), 0);
    return sd.nn().softmax(dense(x, 128, 10), 1);
  }

  private SDVariable lenet() {
    SDVariable x = sd.placeHolder("in", DataType.FLOAT, -1, 784).reshape(-1, 1, 28, 28);
    x = convolveAndPool(convolveAndPool(x, 1, 20), 20, 50).reshape(-1, 800);
    return sd.nn().softmax(dense(sd.nn().relu(dense(x, 800, 500), 0), 500, 10), 1);
  }

  private SDVariable lstm() {
    int inputs = 128;
    int hidden = 256;
    SDVariable x = sd.placeHolder("in", DataType.FLOAT, -1, -1, inputs);
    LSTMLayerWeights weights = LSTMLayerWeights.builder()
        .weights(weights(inputs, inputs, 4 * hidden))
        .rWeights(weights(hidden, hidden, 4 * hidden))
        .bias(weights(100, 4 * hidden))
        .build();
    LSTMLayerConfig config = LSTMLayerConfig.builder()
        .lstmdataformat(LSTMDataFormat.TNS)
        .directionMode(LSTMDirectionMode.FWD)
        .gateAct(LSTMActivations.SIGMOID)
        .cellAct(LSTMActivations.TANH)
        .outAct(LSTMActivations.TANH)
        .retFullSequence(true)
        .retLastH(false)
        .retLastC(false)
        .build();
    return sd.rnn().lstmLayer(x, weights, config)[0];
  }

  /** The result shows the number of trips, because the sum does not converge. */
  private SDVariable loop() {
    SDVariable[] start = {sd.constant(0f), sd.placeHolder("in", DataType.FLOAT)};
    return sd.whileLoop(
        start,
        (graph, state) -> state[0].lt(1000),
        (graph, state) -> new SDVariable[] {state[0].add(1), state[1].add(state[0])})[1];
  }

  private SDVariable dense(SDVariable x, int inputs, int outputs) {
    return x.mmul(weights(inputs, inputs, outputs)).add(weights(100, outputs));
  }

  private SDVariable convolveAndPool(SDVariable x, int inputs, int outputs) {
    Conv2DConfig convolution = Conv2DConfig.builder().kH(5).kW(5).build();
    x = sd.cnn().conv2d(x, weights(25 * inputs, 5, 5, inputs, outputs), weights(100, outputs), convolution);
    return sd.cnn().maxPooling2d(sd.nn().relu(x, 0), Pooling2DConfig.builder().kH(2).kW(2).sH(2).sW(2).build());
  }

  private SDVariable weights(int fanIn, long... shape) {
    return sd.var(Nd4j.randn(DataType.FLOAT, shape).muli(Math.sqrt(2.0 / fanIn)));
  }
}
