package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.function.Function;
import oracle.ElementwiseFamily;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.custom.RandomCrop;
import org.nd4j.linalg.api.ops.random.compat.RandomStandardNormal;
import org.nd4j.linalg.api.ops.random.custom.DistributionUniform;
import org.nd4j.linalg.api.ops.random.custom.RandomBernoulli;
import org.nd4j.linalg.api.ops.random.custom.RandomGamma;
import org.nd4j.linalg.api.ops.random.custom.RandomNormal;
import org.nd4j.linalg.api.ops.random.custom.RandomPoisson;
import org.nd4j.linalg.api.ops.random.custom.RandomShuffle;
import org.nd4j.linalg.api.ops.random.impl.Linspace;
import org.nd4j.linalg.factory.Nd4j;

/** Random ops. A case whose name starts with "draws" is large enough to compare distributions. */
public final class Sampling extends ElementwiseFamily {
  private static final int COUNT = 600;

  public Sampling() {
    draws("uniform", g -> g.sd.random().uniform(-2, 5, FLOAT, 20, 30));
    draws("normal", g -> g.sd.random().normal(3, 0.5, FLOAT, COUNT));
    draws("normalTruncated", g -> g.sd.random().normalTruncated(3, 0.5, FLOAT, COUNT));
    draws("logNormal", g -> g.sd.random().logNormal(1, 0.5, FLOAT, COUNT));
    draws("bernoulli", g -> g.sd.random().bernoulli(0.2, FLOAT, COUNT));
    draws("binomial", g -> g.sd.random().binomial(7, 0.2, FLOAT, COUNT));
    draws("exponential", g -> g.sd.random().exponential(3, FLOAT, COUNT));
    draws("dropout", g -> g.sd.nn().dropout(g.integers(FLOAT, 3, 4, COUNT), 0.8));
    draws("dropoutInverted", g -> g.sd.nn().dropoutInverted(g.integers(FLOAT, 3, 4, COUNT), 0.75));
    draws("custom dropout", g -> g.op("dropout", g.integers(FLOAT, 3, 4, COUNT)).iargs(5).targs(0.75).out());
    draws("randomuniform", g -> new DistributionUniform(g.sd, g.ints(20, 30), -2, 5).outputVariable());
    draws("randomuniform integers", g -> new DistributionUniform(g.sd, g.ints(COUNT), -2, 3,
        INT32).outputVariable());
    draws("randomuniform with inputs", g -> g.op("randomuniform", g.ints(COUNT), g.uniform(-3, -2),
        g.uniform(1, 2)).iargs(FLOAT.toInt(), 7).out(FLOAT));
    draws("randomuniform without bounds", g ->
        g.op("randomuniform", g.ints(COUNT)).iargs(FLOAT.toInt()).out(FLOAT));
    draws("random_normal", g -> new RandomNormal(g.sd, g.ints(COUNT), 3, 0.5).outputVariable());
    draws("standard normal", g -> new RandomStandardNormal(g.sd, all(g.ints(COUNT))).outputVariable());
    draws("random_bernoulli", g -> new RandomBernoulli(g.sd, g.ints(COUNT), 0.2).outputVariable());
    draws("random_gamma", g -> new RandomGamma(g.sd, g.ints(COUNT), of(g, FLOAT, 3),
        of(g, FLOAT, 4)).outputVariable());
    draws("random_gamma below 1", g -> new RandomGamma(g.sd, g.ints(COUNT), of(g, FLOAT, 0.5),
        null).outputVariable());
    draws("random_poisson", g -> new RandomPoisson(g.sd, g.ints(COUNT), of(g, FLOAT, 3)).outputVariable());
    draws("random_multinomial", g -> g.op("random_multinomial",
        g.fed(Nd4j.createFromArray(new float[][] {{0, 2, 1}, {0, 2, 1}})),
        g.sd.constant(COUNT / 2)).iargs(0).out(INT64));
    for (DataType type : new DataType[] {DOUBLE, HALF}) {
      random("legacy ops in " + type, g -> {
        var random = g.sd.random();
        return all(random.uniform(0, 1, type, 2, 3), random.normal(0, 1, type, 2),
            random.normalTruncated(0, 1, type, 2), random.logNormal(0, 1, type, 2),
            random.bernoulli(0.5, type, 2), random.binomial(3, 0.5, type, 2),
            random.exponential(1, type, 2, 3));
      });
      random("dropout in " + type, g -> g.sd.nn().dropout(g.normal(type, 2, 3), 0.5));
    }
    random("dropout of a batch", g -> g.sd.nn().dropout(g.batch(2, 3), 0.5));
    random("dropout with a noise shape", g -> g.op("dropout", g.normal(4, 4),
        g.ints(4, 1)).iargs(5).targs(0.5).out());
    random("gamma of several parameters", g ->
        new RandomGamma(g.sd, g.ints(2), g.uniform(1, 2, 3, 1), g.uniform(1, 2, 4), 5).outputVariable());
    random("poisson of several rates", g -> new RandomPoisson(g.sd, g.ints(2), g.uniform(1, 2, 3, 4),
        5).outputVariable());
    random("multinomial", g -> g.op("random_multinomial", g.normal(2, 3), g.sd.constant(5)).iargs(1,
        INT32.toInt()).out(INT32));
    random("multinomial on axis 0", g -> g.op("random_multinomial", g.normal(2, 3),
        g.sd.constant(5)).iargs(0).out(INT64));
    random("shuffle", g -> new RandomShuffle(g.sd, g.normal(4, 3), 5).outputVariable());
    random("crop", g -> new RandomCrop(g.sd, g.normal(4, 5), g.ints(2, 3)).outputVariable());
    add("dropout that keeps everything", g -> all(g.sd.nn().dropout(g.normal(2, 3), 1),
        g.op("dropout", g.normal(2, 3)).iargs(0).targs(1).out()));
    add("linspace", g -> new Linspace(g.sd, -1, 2, 7).outputVariable());
  }

  private void draws(String name, Function<Sample, Object> build) {
    random("draws of " + name, build);
  }

  private void random(String name, Function<Sample, Object> build) {
    add(name, g -> {
      Nd4j.getRandom().setSeed(name.hashCode());
      return build.apply(g.random());
    });
  }
}
