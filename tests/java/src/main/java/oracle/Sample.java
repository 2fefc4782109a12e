package oracle;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.DoubleSupplier;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.factory.Nd4j;

/** One graph under construction, and the seeded values for its placeholders. */
public final class Sample {
  public final SameDiff sd = SameDiff.create();
  final Map<String, INDArray> feeds = new LinkedHashMap<>();
  boolean isRandom;
  private final Random random;

  Sample(String name) {
    random = new Random(name.hashCode());
  }

  /** Only the types and shapes of this case's results can be compared. */
  public Sample random() {
    isRandom = true;
    return this;
  }

  public SDVariable fed(INDArray value) {
    String name = "in" + feeds.size();
    feeds.put(name, value);
    return sd.placeHolder(name, value.dataType(), value.shape());
  }

  /** Its first dimension is declared as -1. */
  public SDVariable batch(long... shape) {
    String name = "in" + feeds.size();
    feeds.put(name, values(DataType.FLOAT, random::nextGaussian, shape));
    long[] declared = shape.clone();
    declared[0] = -1;
    return sd.placeHolder(name, DataType.FLOAT, declared);
  }

  public SDVariable normal(long... shape) {
    return normal(DataType.FLOAT, shape);
  }

  public SDVariable normal(DataType type, long... shape) {
    return fed(values(type, random::nextGaussian, shape));
  }

  public SDVariable uniform(double low, double high, long... shape) {
    return fed(values(DataType.FLOAT, () -> low + (high - low) * random.nextDouble(), shape));
  }

  /** From low up to, but not including, high. */
  public SDVariable integers(DataType type, int low, int high, long... shape) {
    return fed(values(type, () -> low + random.nextInt(high - low), shape));
  }

  public SDVariable bools(long... shape) {
    return integers(DataType.BOOL, 0, 2, shape);
  }

  /** A stored weight. */
  public SDVariable weight(long... shape) {
    return sd.var(values(DataType.FLOAT, () -> random.nextGaussian() / 2, shape));
  }

  /** A constant vector, for shapes and axes. */
  public SDVariable ints(int... values) {
    return sd.constant(Nd4j.createFromArray(values));
  }

  /** A custom op by name, for arguments or ops that SameDiff's methods do not offer. */
  public Custom op(String name, SDVariable... inputs) {
    return new Custom(name, inputs);
  }

  private static INDArray values(DataType type, DoubleSupplier next, long... shape) {
    double[] data = new double[(int) Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
    Arrays.setAll(data, index -> next.getAsDouble());
    return data.length == 0
        ? Nd4j.create(type, shape)
        : Nd4j.createFromArray(data).reshape(shape).castTo(type);
  }

  public final class Custom {
    private final String name;
    private final SDVariable[] inputs;
    private long[] integers = {};
    private double[] floats = {};
    private boolean[] flags = {};
    private DataType[] types = {};

    private Custom(String name, SDVariable[] inputs) {
      this.name = name;
      this.inputs = inputs;
    }

    public Custom iargs(long... values) {
      integers = values;
      return this;
    }

    public Custom targs(double... values) {
      floats = values;
      return this;
    }

    public Custom bargs(boolean... values) {
      flags = values;
      return this;
    }

    public Custom dargs(DataType... values) {
      types = values;
      return this;
    }

    /** One result, of the first input's type. */
    public SDVariable out() {
      return outs(1)[0];
    }

    public SDVariable out(DataType type) {
      return outs(type)[0];
    }

    public SDVariable[] outs(int count) {
      return outs(Collections.nCopies(count, inputs[0].dataType()).toArray(new DataType[0]));
    }

    public SDVariable[] outs(DataType... results) {
      DynamicCustomOp op = new Named(name, sd, inputs, results);
      op.addIArgument(integers);
      op.addTArgument(floats);
      op.addBArgument(flags);
      op.addDArgument(types);
      return op.outputVariables();
    }
  }

  private static final class Named extends DynamicCustomOp {
    // The superclass asks for the name while it is being constructed, before any field is set.
    private static String pendingName;
    private final String name;
    private final transient DataType[] results;

    Named(String name, SameDiff sd, SDVariable[] inputs, DataType[] results) {
      super(pendingName = name, sd, inputs);
      this.name = name;
      this.results = results;
    }

    @Override
    public String opName() {
      return name == null ? pendingName : name;
    }

    @Override
    public int getNumOutputs() {
      return results.length;
    }

    @Override
    public Map<String, Object> propertiesForFunction() {
      return Map.of();
    }

    @Override
    public List<DataType> calculateOutputDataTypes(List<DataType> inputTypes) {
      return List.of(results);
    }
  }
}
