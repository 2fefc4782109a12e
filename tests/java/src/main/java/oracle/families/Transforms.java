package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.function.BiFunction;
import oracle.ByNumber;
import oracle.ElementwiseFamily;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.transforms.custom.FakeQuantWithMinMaxArgs;
import org.nd4j.linalg.api.ops.impl.transforms.custom.FakeQuantWithMinMaxVars;
import org.nd4j.linalg.api.ops.impl.transforms.custom.ThresholdRelu;
import org.nd4j.linalg.api.ops.impl.transforms.strict.Mish;
import org.nd4j.linalg.api.ops.impl.transforms.strict.Rint;
import org.nd4j.linalg.api.ops.impl.transforms.strict.SetRange;
import org.nd4j.linalg.indexing.conditions.Conditions;

/** Functions of one array. */
public final class Transforms extends ElementwiseFamily {
  private static final double[] VALUES = {-7.25, -2.5, -1.5, -1, -0.5, -0.3, 0, 0.4, 0.5, 1, 1.5, 2.5, 3.7, 9,
      NAN};
  private static final double[] WHOLE = {-7, -2, -1, 1, 2, 3, 9};

  public Transforms() {
    same();
    strict();
    activations();
    for (String name : "cube square Floor rint Log1p tanh sigmoid softplus softsign selu hardtanh hardsigmoid rationaltanh rectifiedtanh lrelu elu thresholdedrelu crelu".split(" ")) {
      unary("custom " + name, FLOATS, (g, x) -> g.op(name, x).out());
    }
    for (String name : "relu relu6 lrelu elu thresholdedrelu".split(" ")) {
      unary("custom " + name + " with an argument", FLOATS, (g, x) -> g.op(name, x).targs(0.4).out());
    }
    unary("custom square of integers", INTEGERS, (g, x) -> g.op("square", x).out());
    unary("custom cube of integers", INTEGERS, (g, x) -> g.op("cube", x).out());
    add("halves", g -> all(g.sd.nn().gelu(g.normal(HALF, 9)), g.sd.nn().softplus(g.normal(BFLOAT16, 9)),
        g.sd.math().round(g.normal(HALF, 9))));
    add("scalars", g -> all(g.sd.math().round(g.normal()), g.sd.nn().gelu(g.normal()),
        ByNumber.same(2, g.normal())));
    add("empties", g -> all(g.sd.math().abs(g.normal(0, 3)), g.sd.math().exp(g.normal(2, 0)),
        g.sd.math().sqrt(g.normal(0))));
    add("infinities", g -> {
      SDVariable x = of(g, FLOAT, -INF, INF, -60, 60);
      return all(g.sd.math().round(x), g.sd.math().sign(x), g.sd.nn().sigmoid(x), g.sd.nn().tanh(x),
          g.sd.math().exp(x), g.sd.nn().softplus(x), g.sd.nn().logSigmoid(x), g.sd.nn().selu(x));
    });
    add("far from zero", g -> {
      SDVariable x = of(g, FLOAT, -200, -100, -20, 20, 100, 200);
      return all(g.sd.math().exp(x), g.sd.nn().sigmoid(x), g.sd.nn().gelu(x), g.sd.nn().preciseGelu(x),
          g.sd.nn().swish(x), new Mish(g.sd, x, false).outputVariable(), g.sd.nn().elu(x),
          g.sd.math().rationalTanh(x));
    });
    quantization();
  }

  private void unary(String name, DataType[] types, BiFunction<Sample, SDVariable, SDVariable> op) {
    add(name, g -> each(types, type -> op.apply(g, of(g, type, type.isFPType() ? VALUES : WHOLE))));
  }

  private void same() {
    unary("abs", NUMBERS, (g, x) -> g.sd.math().abs(x));
    unary("sign", NUMBERS, (g, x) -> g.sd.math().sign(x));
    unary("neg", NUMBERS, (g, x) -> g.sd.math().neg(x));
    unary("round", NUMBERS, (g, x) -> g.sd.math().round(x));
    unary("cube", NUMBERS, (g, x) -> g.sd.math().cube(x));
    unary("reciprocal", NUMBERS, (g, x) -> g.sd.math().reciprocal(x));
    unary("square", NUMBERS, (g, x) -> g.sd.math().square(x));
    unary("ceil", NUMBERS, (g, x) -> g.sd.math().ceil(x));
    unary("floor", NUMBERS, (g, x) -> g.sd.math().floor(x));
    unary("sqrt", NUMBERS, (g, x) -> g.sd.math().sqrt(x));
    unary("rsqrt", NUMBERS, (g, x) -> g.sd.math().rsqrt(x));
    unary("replaceWhere", NUMBERS, (g, x) -> g.sd.replaceWhere(x, 4.5, Conditions.lessThan(1.5)));
    unary("clipByValue", FLOATS, (g, x) -> g.sd.math().clipByValue(x, -1.5, 2.25));
    unary("clipByValue with inputs", FLOATS, (g, x) ->
        g.sd.clipByValue(x, g.integers(x.dataType(), -3, 0), g.integers(x.dataType(), 1, 3)));
    unary("same 19", NUMBERS, (g, x) -> ByNumber.same(19, x, -1.5, 2.25));
    for (int number : new int[] {2, 5, 7, 15, 21}) {
      unary("same " + number, NUMBERS, (g, x) -> ByNumber.same(number, x));
    }
  }

  private void strict() {
    unary("cos", FLOATS, (g, x) -> g.sd.math().cos(x));
    unary("sin", FLOATS, (g, x) -> g.sd.math().sin(x));
    unary("tan", FLOATS, (g, x) -> g.sd.math().tan(x));
    unary("acos", FLOATS, (g, x) -> g.sd.math().acos(x));
    unary("asin", FLOATS, (g, x) -> g.sd.math().asin(x));
    unary("atan", FLOATS, (g, x) -> g.sd.math().atan(x));
    unary("cosh", FLOATS, (g, x) -> g.sd.math().cosh(x));
    unary("sinh", FLOATS, (g, x) -> g.sd.math().sinh(x));
    unary("tanh", FLOATS, (g, x) -> g.sd.math().tanh(x));
    unary("acosh", FLOATS, (g, x) -> g.sd.math().acosh(x));
    unary("asinh", FLOATS, (g, x) -> g.sd.math().asinh(x));
    unary("atanh", FLOATS, (g, x) -> g.sd.math().atanh(x));
    unary("exp", FLOATS, (g, x) -> g.sd.math().exp(x));
    unary("expm1", FLOATS, (g, x) -> g.sd.math().expm1(x));
    unary("log", FLOATS, (g, x) -> g.sd.math().log(x));
    unary("log1p", FLOATS, (g, x) -> g.sd.math().log1p(x));
    unary("erf", FLOATS, (g, x) -> g.sd.math().erf(x));
    unary("erfc", FLOATS, (g, x) -> g.sd.math().erfc(x));
    unary("rint", FLOATS, (g, x) -> new Rint(g.sd, x, false).outputVariable());
    unary("setrange", FLOATS, (g, x) -> new SetRange(g.sd, x, false, -1, 2).outputVariable());
    unary("setrange from 0 to 1", FLOATS, (g, x) -> new SetRange(g.sd, x, false, 0, 1).outputVariable());
    for (int number : new int[] {4, 6, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 21, 54, 56, 58}) {
      unary("strict " + number, FLOATS, (g, x) -> ByNumber.strict(number, x));
    }
    for (int number : new int[] {2, 3, 19}) {
      unary("strict " + number, FLOATS, (g, x) -> ByNumber.strict(number, x, 1.7, -0.6));
    }
  }

  private void activations() {
    unary("sigmoid", FLOATS, (g, x) -> g.sd.nn().sigmoid(x));
    unary("logSigmoid", FLOATS, (g, x) -> g.sd.nn().logSigmoid(x));
    unary("hardSigmoid", FLOATS, (g, x) -> g.sd.nn().hardSigmoid(x));
    unary("hardTanh", FLOATS, (g, x) -> g.sd.nn().hardTanh(x));
    unary("hardTanhDerivative", FLOATS, (g, x) -> g.sd.nn().hardTanhDerivative(x));
    unary("rationalTanh", FLOATS, (g, x) -> g.sd.math().rationalTanh(x));
    unary("rectifiedTanh", FLOATS, (g, x) -> g.sd.math().rectifiedTanh(x));
    unary("softplus", FLOATS, (g, x) -> g.sd.nn().softplus(x));
    unary("softsign", FLOATS, (g, x) -> g.sd.nn().softsign(x));
    unary("softsignDerivative", FLOATS, (g, x) -> g.sd.nn().softsignDerivative(x));
    unary("selu", FLOATS, (g, x) -> g.sd.nn().selu(x));
    unary("elu", FLOATS, (g, x) -> g.sd.nn().elu(x));
    unary("swish", FLOATS, (g, x) -> g.sd.nn().swish(x));
    unary("gelu", FLOATS, (g, x) -> g.sd.nn().gelu(x));
    unary("preciseGelu", FLOATS, (g, x) -> g.sd.nn().preciseGelu(x));
    unary("mish", FLOATS, (g, x) -> new Mish(g.sd, x, false).outputVariable());
    unary("thresholdRelu", FLOATS, (g, x) -> new ThresholdRelu(g.sd, x, -1.2).outputVariable());
    add("cReLU", g -> g.sd.nn().cReLU(g.normal(2, 3, 4)));
    add("prelu", g -> g.sd.nn().prelu(g.normal(2, 3, 4, 2), g.normal(3), 2, 3));
    add("prelu that shares nothing", g -> g.op("prelu", g.normal(DOUBLE, 2, 3, 4),
        g.normal(DOUBLE, 12)).out());
    add("prelu with a negative axis", g -> g.sd.nn().prelu(g.normal(2, 3, 3, 3), g.normal(3, 3), -1));
    add("prelu with axis 0", g -> g.sd.nn().prelu(g.normal(2, 3, 3, 3), g.normal(3, 3), 0));
  }

  private void quantization() {
    add("fake quant with arguments", g -> new FakeQuantWithMinMaxArgs(g.sd, g.normal(20), -1.1f, 0.9f, true,
        4).outputVariable());
    add("fake quant with inputs", g -> new FakeQuantWithMinMaxVars(g.sd, g.normal(4, 5), g.uniform(-2, -1),
        g.uniform(0.5, 1), false, 6).outputVariable());
    add("fake quant above zero", g -> g.op("fake_quant_with_min_max_vars", g.normal(DOUBLE, 20)).targs(0.25,
        1.5).out());
    add("fake quant per channel", g -> g.op("fake_quant_with_min_max_vars_per_channel", g.normal(2, 4, 3),
        g.uniform(-2, -1, 3), g.uniform(-0.5, 1, 3)).iargs(5).bargs(true).out());
  }
}
