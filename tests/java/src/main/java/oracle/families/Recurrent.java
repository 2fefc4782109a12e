package oracle.families;

import java.util.ArrayList;
import java.util.List;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.weights.*;
import org.nd4j.linalg.factory.Nd4j;

public final class Recurrent extends Family {
  private static final int STEPS = 4;
  private static final int BATCH = 3;
  private static final int FEATURES = 5;
  private static final int UNITS = 2;

  public Recurrent() {
    layers();
    olderLstms();
    gatedAndSimple();
    elman();
  }

  private static SDVariable lengths(Sample g) {
    return g.fed(Nd4j.createFromArray(2, 0, STEPS));
  }

  private static SDVariable state(Sample g) {
    return g.normal(BATCH, UNITS);
  }

  /** The layout is spelt with T for time, N for the batch and S for the features. */
  private static SDVariable sequence(Sample g, Object layout) {
    return switch (layout.toString()) {
      case "NTS" -> g.normal(BATCH, STEPS, FEATURES);
      case "NST" -> g.normal(BATCH, FEATURES, STEPS);
      default -> g.normal(STEPS, BATCH, FEATURES);
    };
  }

  private static SDVariable[] layer(Sample g, LSTMLayerConfig config, boolean hasAll, boolean hasLengths) {
    boolean both = config.getDirectionMode().ordinal() > 1;
    var weights = LSTMLayerWeights.builder()
        .weights(g.weight(each(both, FEATURES, 4 * UNITS)))
        .rWeights(g.weight(each(both, UNITS, 4 * UNITS)));
    if (hasAll) {
      weights.bias(g.weight(each(both, 4 * UNITS))).peepholeWeights(g.weight(each(both, 3 * UNITS)));
    }
    return g.sd.rnn().lstmLayer(
        sequence(g, config.getLstmdataformat()),
        hasAll ? g.normal(each(both, BATCH, UNITS)) : null,
        hasAll ? g.normal(each(both, BATCH, UNITS)) : null,
        hasLengths ? lengths(g) : null,
        weights.build(),
        config);
  }

  private static long[] each(boolean both, long... shape) {
    return both ? org.apache.commons.lang3.ArrayUtils.insert(0, shape, 2) : shape;
  }

  private static LSTMLayerConfig.LSTMLayerConfigBuilder everything() {
    return LSTMLayerConfig.builder().retFullSequence(true).retLastH(true).retLastC(true);
  }

  private void layers() {
    for (LSTMDataFormat layout : LSTMDataFormat.values()) {
      for (LSTMDirectionMode direction : LSTMDirectionMode.values()) {
        // ND4J takes the extra axis only with the time axis first.
        boolean stacks = direction == LSTMDirectionMode.BIDIR_EXTRA_DIM;
        if (stacks ? layout.name().startsWith("N") : layout == LSTMDataFormat.T2NS) {
          continue;
        }
        var config = everything().lstmdataformat(layout).directionMode(direction);
        String name = "lstmLayer " + layout + " " + direction;
        add(name, g -> layer(g, config.build(), false, false));
        add(name + " with every input", g -> layer(g, config.build(), true, true));
      }
    }
    for (int returns = 1; returns < 8; returns++) {
      var config = LSTMLayerConfig.builder()
          .retFullSequence((returns & 1) > 0).retLastH((returns & 2) > 0).retLastC((returns & 4) > 0);
      add("lstmLayer returns " + returns, g -> layer(g, config.build(), true, false));
    }
    add("lstmLayer clipped", g -> layer(g, everything().cellClip(0.3).build(), true, false));
    add("lstmLayer activations by the API", g -> layer(g, everything().gateAct(LSTMActivations.HARD_SIGMOID)
        .cellAct(LSTMActivations.SOFTSIGN).outAct(LSTMActivations.RELU).build(), true, false));
    for (int code = 0; code < 11; code++) {
      int first = code;
      add("lstmLayer activations from " + code, g -> g
          .op("lstmLayer", sequence(g, "TNS"), g.weight(FEATURES, 4 * UNITS), g.weight(UNITS, 4 * UNITS), state(g))
          .iargs(0, 0, first, (first + 1) % 11, (first + 3) % 11).targs(2, 0.25, 0.5, 0.375, 0.75, 0.125, 1.5)
          .bargs(false, false, false, true, false, true, true, true).outs(3));
    }
    add("lstmLayer of doubles", g -> g.sd.rnn().lstmLayer(g.normal(DataType.DOUBLE, STEPS, 1, FEATURES),
        LSTMLayerWeights.builder().weights(g.normal(DataType.DOUBLE, FEATURES, 4 * UNITS))
            .rWeights(g.normal(DataType.DOUBLE, UNITS, 4 * UNITS)).build(), everything().build()));
    add("lstmLayerCell", g -> g
        .op("lstmLayerCell", g.normal(BATCH, FEATURES), g.weight(FEATURES, 4 * UNITS), g.weight(UNITS, 4 * UNITS),
            state(g), state(g))
        .iargs(2, 0, 0).targs(0).bargs(false, false).outs(2));
    add("lstmLayerCell with every input", g -> g
        .op("lstmLayerCell", g.normal(BATCH, FEATURES), g.weight(FEATURES, 4 * UNITS), g.weight(UNITS, 4 * UNITS),
            g.weight(4 * UNITS), state(g), state(g), g.weight(3 * UNITS))
        .iargs(7, 4, 6).targs(0.5, 0.25, 1.5, 0.75).bargs(true, true).outs(2));
  }

  private static LSTMWeights blockWeights(Sample g) {
    return LSTMWeights.builder().weights(g.weight(FEATURES + UNITS, 4 * UNITS)).bias(g.weight(4 * UNITS))
        .inputPeepholeWeights(g.weight(UNITS)).forgetPeepholeWeights(g.weight(UNITS))
        .outputPeepholeWeights(g.weight(UNITS)).build();
  }

  private void olderLstms() {
    for (int on = 0; on < 2; on++) {
      int flag = on;
      add("lstmBlockCell options " + on, g -> g.sd.rnn().lstmCell(g.normal(BATCH, FEATURES), state(g), state(g),
          blockWeights(g),
          LSTMConfiguration.builder().peepHole(flag > 0).forgetBias(flag).clippingCellValue(0.4 * flag).build()));
      for (RnnDataFormat layout : RnnDataFormat.values()) {
        add("lstmBlock " + layout + " options " + on, g -> {
          List<SDVariable> inputs = new ArrayList<>(
              List.of(g.sd.constant(Nd4j.scalar(STEPS - 2L * flag)), sequence(g, layout), state(g), state(g)));
          inputs.addAll(List.of(blockWeights(g).args()));
          DataType type = DataType.FLOAT;
          return g.op("lstmBlock", inputs.toArray(SDVariable[]::new)).iargs(flag, layout.ordinal())
              .targs(flag, 0.4 * flag).outs(type, type, type, type, type, type, type);
        });
      }
      for (String op : List.of("lstm", "lstmCell")) {
        int width = UNITS + 2 * on;
        add(op + " options " + on, g -> g
            .op(op, op.equals("lstm") ? sequence(g, "TNS") : g.normal(BATCH, FEATURES), g.normal(BATCH, width),
                state(g), g.weight(FEATURES, 4 * UNITS), g.weight(width, 4 * UNITS), g.weight(3 * UNITS),
                g.weight(UNITS, width), g.weight(4 * UNITS))
            .iargs(flag, flag).targs(0.4 * flag, 0.1 * flag, flag).outs(2));
      }
    }
  }

  private void gatedAndSimple() {
    add("gru", g -> g.sd.rnn().gru(sequence(g, "TNS"), state(g), g.weight(FEATURES, 3 * UNITS),
        g.weight(UNITS, 3 * UNITS), g.weight(3 * UNITS)));
    add("gruCell", g -> g.sd.rnn().gruCell(g.normal(BATCH, FEATURES), state(g), GRUWeights.builder()
        .ruWeight(g.weight(FEATURES + UNITS, 2 * UNITS)).cWeight(g.weight(FEATURES + UNITS, UNITS))
        .ruBias(g.weight(2 * UNITS)).cBias(g.weight(UNITS)).build()));
    add("sruCell", g -> g.op("sruCell", state(g), state(g), g.weight(UNITS, 3 * UNITS), g.weight(2 * UNITS)).outs(2));
    add("sru masked", g -> g
        .op("sru", g.normal(BATCH, UNITS, STEPS), g.weight(3 * UNITS, UNITS), g.weight(2 * UNITS), state(g), state(g))
        .outs(2));
    // With more steps or sequences, ND4J reads its own product in the wrong memory order.
    add("sru_bi of one step", g -> g
        .op("sru_bi", g.normal(1, 1, 6), g.weight(6, 18), g.weight(12), g.normal(1, 6), g.normal(1, 6)).outs(2));
  }

  private static SDVariable[] elmanInputs(Sample g, String layout, int directions, int extras) {
    List<SDVariable> inputs = new ArrayList<>(List.of(sequence(g, layout)));
    for (int units = UNITS; units < UNITS + directions; units++) {
      inputs.addAll(List.of(g.weight(FEATURES, units), g.weight(units, units), g.weight(2 * units)));
    }
    for (int units = UNITS; (extras & 1) > 0 && units < UNITS + directions; units++) {
      inputs.add(g.normal(BATCH, units));
    }
    if ((extras & 2) > 0) {
      inputs.add(lengths(g));
    }
    return inputs.toArray(SDVariable[]::new);
  }

  private void elman() {
    String[] names = {"", " with states", " with lengths", " with states and lengths"};
    for (int index = 0; index < names.length; index++) {
      int extras = index;
      add("static_rnn" + names[index], g -> g.op("static_rnn", elmanInputs(g, "TNS", 1, extras)).outs(2));
      add("static_bidirectional_rnn" + names[index],
          g -> g.op("static_bidirectional_rnn", elmanInputs(g, "TNS", 2, extras)).outs(3));
      for (String layout : List.of("NTS", "TNS")) {
        int timeMajor = layout.equals("TNS") ? 1 : 0;
        add("dynamic_rnn " + layout + names[index],
            g -> g.op("dynamic_rnn", elmanInputs(g, layout, 1, extras)).iargs(timeMajor).outs(2));
        add("dynamic_bidirectional_rnn " + layout + names[index],
            g -> g.op("dynamic_bidirectional_rnn", elmanInputs(g, layout, 2, extras)).iargs(timeMajor).outs(4));
      }
    }
  }
}
