package oracle.families;

import oracle.Family;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;

public final class ControlFlow extends Family {
  public ControlFlow() {
    add("straight", g -> g.sd.nn().softmax(g.batch(3, 4).mmul(g.weight(4, 5))));
    add("named", g -> g.op("log_softmax", g.normal(2, 3)).iargs(0).out());
    add("named2", g -> g.op("argmax", g.normal(2, 3)).iargs(0).out(DataType.INT64));
  }
}
