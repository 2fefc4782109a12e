package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.ops.SDLoss;
import org.nd4j.linalg.api.ops.impl.loss.SoftmaxCrossEntropyWithLogitsLoss;
import org.nd4j.linalg.api.ops.impl.loss.WeightedCrossEntropyLoss;
import org.nd4j.linalg.factory.Nd4j;

public final class Losses extends Family {
  private interface Loss {
    SDVariable of(SDLoss loss, SDVariable labels, SDVariable predictions, SDVariable weights, LossReduce mode);
  }

  public Losses() {
    weighted();
    withLogits();
    ctc();
  }

  private static SDVariable[] modes(Sample g, Loss loss, SDVariable labels, SDVariable predictions, SDVariable weights) {
    return Arrays.stream(LossReduce.values())
        .map(mode -> loss.of(g.sd.loss(), labels, predictions, weights, mode))
        .toArray(SDVariable[]::new);
  }

  /** One case for each shape of weights, about a third of which are zero. */
  private void addLoss(String name, Loss loss, long[] shape, long[]... weightShapes) {
    add(name + " unweighted", g -> modes(g, loss, g.uniform(0.1, 1, shape), g.uniform(0.1, 0.9, shape), null));
    add(name + " scalar weight", g -> modes(g, loss, g.uniform(0.1, 1, shape), g.uniform(0.1, 0.9, shape), g.uniform(2, 3)));
    add(name + " zero weight", g -> modes(g, loss, g.uniform(0.1, 1, shape), g.uniform(0.1, 0.9, shape), g.uniform(0, 0)));
    for (long[] weights : weightShapes) {
      add(name + " weights " + Arrays.toString(weights), g ->
          modes(g, loss, g.uniform(0.1, 1, shape), g.uniform(0.1, 0.9, shape), g.integers(FLOAT, 0, 3, weights)));
    }
  }

  private static long[] shape(long... sizes) {
    return sizes;
  }

  private void weighted() {
    Map<String, Loss> all = new LinkedHashMap<>();
    all.put("absolute", SDLoss::absoluteDifference);
    all.put("squared", SDLoss::meanSquaredError);
    all.put("hinge", SDLoss::hingeLoss);
    all.put("huber", (loss, l, p, w, mode) -> loss.huberLoss(l, p, w, mode, 0.25));
    all.put("log", (loss, l, p, w, mode) -> loss.logLoss(l, p, w, mode, 0.01));
    all.put("poisson", (loss, l, p, w, mode) -> loss.logPoisson(l, p, w, mode, false));
    all.put("full poisson", (loss, l, p, w, mode) -> loss.logPoisson(l, p, w, mode, true));
    all.put("sigmoid", (loss, l, p, w, mode) -> loss.sigmoidCrossEntropy(l, p, w, mode, 0));
    all.put("smoothed sigmoid", (loss, l, p, w, mode) -> loss.sigmoidCrossEntropy(l, p, w, mode, 0.2));
    all.forEach((name, loss) -> {
      addLoss(name, loss, shape(4, 3), shape(4, 3), shape(4, 1), shape(1, 3));
      add(name + " wide", g -> loss.of(g.sd.loss(), g.integers(DOUBLE, 0, 3, 3, 4), g.normal(DOUBLE, 3, 4).mul(3), null, LossReduce.NONE));
    });
    Loss softmax = (loss, l, p, w, mode) -> loss.softmaxCrossEntropy(l, p, w, mode, 0);
    Loss smoothed = (loss, l, p, w, mode) -> loss.softmaxCrossEntropy(l, p, w, mode, 0.2);
    addLoss("softmax", softmax, shape(4, 3), shape(4, 1), shape(1));
    addLoss("smoothed softmax", smoothed, shape(4, 3), shape(4, 1));
    addLoss("softmax in time", softmax, shape(2, 4, 3), shape(2, 4), shape(2, 1), shape(1, 4));
    addLoss("smoothed softmax in time", smoothed, shape(2, 4, 3), shape(2, 4));
    add("softmax weights by row", g -> softmax.of(g.sd.loss(), g.uniform(0, 1, 4, 3), g.normal(4, 3), g.uniform(0, 2, 4), LossReduce.MEAN_BY_WEIGHT));
    add("softmax vector", g -> modes(g, softmax, g.uniform(0, 1, 4), g.normal(4), null));
    add("softmax large", g -> modes(g, softmax, g.uniform(0, 1, 2, 3), g.uniform(-30, 30, 2, 3), null));
    addLoss("cosine", (loss, l, p, w, mode) -> loss.cosineDistance(l, p, w, mode, -1), shape(4, 3), shape(4, 1), shape(1, 1));
    addLoss("cosine down", (loss, l, p, w, mode) -> loss.cosineDistance(l, p, w, mode, 0), shape(4, 3), shape(1, 3));
    addLoss("pairwise", SDLoss::meanPairwiseSquaredError, shape(4, 3), shape(4, 1), shape(1, 1));
    add("pairwise deep", g -> g.sd.loss().meanPairwiseSquaredError(g.normal(4, 3, 2), g.normal(4, 3, 2), g.uniform(1, 2, 4, 1, 1)));
    add("pairwise of one", g -> modes(g, SDLoss::meanPairwiseSquaredError, g.normal(3, 1), g.normal(3, 1), null));
    add("pairwise vector", g -> modes(g, SDLoss::meanPairwiseSquaredError, g.normal(3), g.normal(3), null));
    add("log by default", g -> g.sd.loss().logLoss(g.integers(FLOAT, 0, 2, 3, 2), g.uniform(0.1, 0.9, 3, 2)));
    add("log at the ends", g -> g.sd.loss().logLoss(g.integers(FLOAT, 0, 2, 12), g.integers(FLOAT, 0, 2, 12), null, LossReduce.NONE, 0));
    add("squared scalar", g -> modes(g, SDLoss::meanSquaredError, g.normal(), g.normal(), null));
    add("l2", g -> g.sd.loss().l2Loss(g.normal(3, 4)));
    add("l2 double", g -> g.sd.loss().l2Loss(g.normal(DOUBLE, 3)));
  }

  private void withLogits() {
    add("sparse", g -> g.sd.loss().sparseSoftmaxCrossEntropy(g.normal(4, 5), g.integers(INT, 0, 5, 4)));
    add("sparse in time", g -> g.sd.loss().sparseSoftmaxCrossEntropy(g.normal(DOUBLE, 2, 3, 5), g.integers(LONG, 0, 5, 2, 3)));
    add("with logits", g -> g.op("softmax_cross_entropy_loss_with_logits", g.normal(2, 3, 4), g.uniform(0, 1, 2, 3, 4)).out());
    add("with logits along", g -> new SoftmaxCrossEntropyWithLogitsLoss(g.sd, g.normal(2, 3, 4), g.uniform(0, 1, 2, 3, 4), 1).outputVariable());
    String name = "weighted_cross_entropy_with_logits";
    add("positive weight", g -> g.op(name, g.uniform(0, 1, 2, 3), g.normal(2, 3), g.uniform(2, 3)).out());
    add("positive weights", g -> g.op(name, g.uniform(0, 1, 2, 3), g.normal(2, 3), g.uniform(1, 3, 3)).out());
    add("positive weights by class", g -> new WeightedCrossEntropyLoss(g.sd, g.uniform(0, 1, 3), g.normal(3), g.uniform(1, 3, 3)).outputVariable());
  }

  private static SDVariable ints(Sample g, int... values) {
    return g.fed(Nd4j.createFromArray(values));
  }

  private void ctc() {
    int[][] labels = {{1, 2, 1, 3}, {2, 2, 3, 1}, {3, 1, 1, 1}};
    add("ctc", g -> g.op("ctc_loss", g.fed(Nd4j.createFromArray(labels)), g.normal(3, 7, 5), ints(g, 4, 3, 1), ints(g, 7, 5, 2)).iargs(0).out(FLOAT));
    add("ctc last blank", g -> g.op("ctc_loss", g.fed(Nd4j.createFromArray(labels)), g.normal(DOUBLE, 3, 7, 5), ints(g, 4, 3, 1), ints(g, 7, 5, 1)).iargs(4).out(DOUBLE));
    add("ctc blank past the labels", g -> g.op("ctc_loss", g.fed(Nd4j.createFromArray(labels)), g.normal(3, 7, 6), ints(g, 2, 2, 1), ints(g, 7, 5, 2)).iargs(5).out(FLOAT));
    add("ctc default blank", g -> g.op("ctc_loss", g.fed(Nd4j.createFromArray(labels)), g.normal(3, 7, 5), ints(g, 2, 2, 1), ints(g, 7, 5, 2)).iargs(-1).out(FLOAT));
    add("ctc odd lengths", g -> g.op("ctc_loss", g.fed(Nd4j.createFromArray(labels)), g.normal(3, 7, 5), ints(g, 4, 2, 0), ints(g, 2, 2, 3)).iargs(0).out(FLOAT));
    // Not with normalised logits: ND4J then gives other answers from run to run.
    add("beam", g -> g.op("ctc_beam", g.normal(2, 6, 4), ints(g, 6, 4)).outs(INT, FLOAT, INT));
    add("beam narrow", g -> g.op("ctc_beam", g.normal(3, 8, 4), ints(g, 8, 5, 12)).iargs(0, 3, 2).outs(INT, FLOAT, INT));
    add("beam short", g -> g.op("ctc_beam", g.normal(2, 3, 2), ints(g, 1, 3)).iargs(-1, 5, 3).outs(INT, FLOAT, INT));
  }
}
