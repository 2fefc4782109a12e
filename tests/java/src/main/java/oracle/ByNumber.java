package oracle;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.imports.converters.ImportClassMapping;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.BaseOp;
import org.nd4j.linalg.api.ops.OpContext;
import org.nd4j.linalg.api.ops.impl.broadcast.BroadcastAddOp;
import org.nd4j.linalg.api.ops.impl.broadcast.bool.BroadcastEqualTo;
import org.nd4j.linalg.api.ops.impl.scalar.ScalarAdd;
import org.nd4j.linalg.api.ops.impl.scalar.comparison.ScalarEquals;
import org.nd4j.linalg.api.ops.impl.transforms.bool.IsNaN;
import org.nd4j.linalg.api.ops.impl.transforms.pairwise.bool.Or;
import org.nd4j.linalg.api.ops.impl.transforms.same.Abs;
import org.nd4j.linalg.api.ops.impl.transforms.same.Max;
import org.nd4j.linalg.api.ops.impl.transforms.strict.Exp;
import org.nd4j.linalg.api.shape.LongShapeDescriptor;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Legacy elementwise ops by number, for kernels that no Java class reaches from SameDiff. Each is a
 * class of the same family with its number and name replaced.
 */
public final class ByNumber {
  private ByNumber() {}

  public static SDVariable same(int number, SDVariable x, double... parameters) {
    return finish(parameters, new Abs(sd(x), x) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "same_" + number; }
    });
  }

  public static SDVariable strict(int number, SDVariable x, double... parameters) {
    return finish(parameters, new Exp(sd(x), x) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "strict_" + number; }
    });
  }

  public static SDVariable test(int number, SDVariable x) {
    return finish(new double[0], new IsNaN(sd(x), x) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "test_" + number; }
    });
  }

  public static SDVariable scalar(int number, SDVariable x, double y, double... parameters) {
    return finish(parameters, new ScalarAdd(sd(x), x, y) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "scalar_" + number; }
    });
  }

  public static SDVariable scalarBool(int number, SDVariable x, double y, double... parameters) {
    return finish(parameters, new ScalarEquals(sd(x), x, y) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "scalar_bool_" + number; }
    });
  }

  public static SDVariable pairwise(int number, SDVariable x, SDVariable y, double... parameters) {
    return finish(parameters, new Max(sd(x), x, y) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "pairwise_" + number; }
    });
  }

  public static SDVariable pairwiseBool(int number, SDVariable x, SDVariable y, double... parameters) {
    return finish(parameters, new Or(sd(x), x, y) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "pairwise_bool_" + number; }
    });
  }

  /** The broadcast classes cannot run in SameDiff as they are: this adds what it asks of them. */
  public static SDVariable broadcast(int number, SDVariable x, SDVariable y, int... axes) {
    return finish(new double[0], new BroadcastAddOp(sd(x), x, y, false, axes) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "broadcast_" + number; }
      @Override public boolean validateDataTypes(boolean isExperimental) { return true; }
      @Override public INDArray dimensions() { return Nd4j.createFromArray(axes); }
      @Override public Map<String, Object> propertiesForFunction() { return Map.of("dimension", axes); }
      @Override public List<DataType> calculateOutputDataTypes(List<DataType> types) { return List.of(types.get(0)); }
      @Override public List<LongShapeDescriptor> calculateOutputShape(OpContext context) { return like(context, arg().dataType()); }
    });
  }

  public static SDVariable broadcastBool(int number, SDVariable x, SDVariable y, int... axes) {
    return finish(new double[0], new BroadcastEqualTo(sd(x), x, y, false, axes) {
      @Override public int opNum() { return number; }
      @Override public String opName() { return "broadcast_bool_" + number; }
      @Override public Type opType() { return Type.BROADCAST_BOOL; }
      @Override public boolean validateDataTypes(boolean isExperimental) { return true; }
      @Override public INDArray dimensions() { return Nd4j.createFromArray(axes); }
      @Override public Map<String, Object> propertiesForFunction() { return Map.of("dimension", axes); }
      @Override public List<DataType> calculateOutputDataTypes(List<DataType> types) { return List.of(DataType.BOOL); }
      @Override public List<LongShapeDescriptor> calculateOutputShape(OpContext context) { return like(context, DataType.BOOL); }
    });
  }

  private static SameDiff sd(SDVariable x) {
    return x.getSameDiff();
  }

  private static List<LongShapeDescriptor> like(OpContext context, DataType type) {
    return List.of(LongShapeDescriptor.fromShape(context.getInputArray(0).shape(), type));
  }

  private static SDVariable finish(double[] parameters, BaseOp op) {
    op.setExtraArgs(parameters.length == 0 ? null : Arrays.stream(parameters).boxed().toArray());
    // The writer finds an op's number through its name.
    ImportClassMapping.getOpNameMapping().put(op.opName(), op);
    return op.outputVariable();
  }
}
