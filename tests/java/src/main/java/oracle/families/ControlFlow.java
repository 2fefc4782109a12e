package oracle.families;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.shape.tensorops.TensorArray;
import org.nd4j.linalg.factory.Nd4j;

public final class ControlFlow extends Family {
  public ControlFlow() {
    for (boolean taken : new boolean[] {true, false}) {
      branches(taken);
    }
    for (int trips : new int[] {0, 1, 5}) {
      loops(trips);
    }
    for (float x : new float[] {2, -1, 0.5f}) {
      constantBranches(x);
    }
    lists();
    for (int first = 0; first < 4; first++) {
      for (int second = 0; second < 4; second++) {
        merge(first, second);
      }
    }
    add("assert", g -> {
      SDVariable x = g.normal(3);
      SDVariable y = x.mul(2);
      y.addControlDependency(g.op("Assert", g.fed(Nd4j.scalar(true)), x).out());
      return y;
    });
  }

  private static SDVariable[] all(SDVariable... variables) {
    return variables;
  }

  private static SDVariable number(Sample g, int value) {
    return g.fed(Nd4j.scalar(value));
  }

  /** Both inputs are live, and lie behind these numbers of ops. */
  private void merge(int first, int second) {
    add("merge of depths " + first + " and " + second, g -> {
      SDVariable[] inputs = all(g.fed(Nd4j.scalar(10f)), g.fed(Nd4j.scalar(20f)));
      for (int step = 0; step < first + second; step++) {
        int side = step < first ? 0 : 1;
        inputs[side] = inputs[side].add(1);
      }
      return g.sd.merge(inputs[0], inputs[1]);
    });
  }

  private void branches(boolean taken) {
    add("if " + taken, g -> {
      SDVariable x = g.normal(2, 3), w = g.weight(3, 3), flag = g.fed(Nd4j.scalar(taken));
      return g.sd.ifCond(sd -> flag, sd -> sd.math().tanh(x.mmul(w)), sd -> x.sub(1)).mul(2);
    });
    add("if of plain inputs " + taken, g -> {
      SDVariable x = g.normal(3), y = g.normal(3), n = number(g, taken ? 1 : 9);
      return g.sd.ifCond(sd -> n.lt(5), sd -> x, sd -> y);
    });
    add("if of two shapes [numpy] " + taken, g -> {
      SDVariable x = g.normal(2, 3), flag = g.fed(Nd4j.scalar(taken));
      return g.sd.ifCond(sd -> flag, sd -> x.sum(0), sd -> x.add(1)).neg();
    });
    add("if twice on one predicate " + taken, g -> {
      SDVariable x = g.normal(3), flag = g.fed(Nd4j.scalar(taken));
      SDVariable y = g.sd.ifCond(sd -> flag, sd -> x.add(1), sd -> x.mul(3)).mul(x);
      return g.sd.ifCond(sd -> flag, sd -> y.sub(x), sd -> y.add(x));
    });
    add("constant if true " + taken, g -> {
      SDVariable x = g.normal(), flag = g.fed(Nd4j.scalar(taken));
      return g.sd.ifCond(sd -> flag, sd -> sd.constant(7f), sd -> x.neg());
    });
    add("constant if false " + taken, g -> {
      SDVariable x = g.normal(), flag = g.fed(Nd4j.scalar(taken));
      return g.sd.ifCond(sd -> flag, sd -> x.neg(), sd -> sd.constant(7f));
    });
    add("two constants " + taken, g -> {
      SDVariable flag = g.fed(Nd4j.scalar(taken));
      return g.sd.ifCond(sd -> flag, sd -> sd.constant(1f), sd -> sd.constant(7f));
    });
    for (int inner : new int[] {1, 9}) {
      add("nested if " + taken + " " + inner, g -> {
        SDVariable x = g.normal(3), n = number(g, inner), flag = g.fed(Nd4j.scalar(taken));
        return g.sd.ifCond(
            sd -> flag, sd -> sd.ifCond(s -> n.lt(5), s -> x.add(1), s -> x.mul(3)), sd -> x.neg());
      });
    }
  }

  private void constantBranches(float value) {
    add("clamp " + value, g -> {
      SDVariable x = g.fed(Nd4j.scalar(value));
      return g.sd.ifCond(
          sd -> x.gt(1),
          sd -> sd.constant(1f),
          sd -> sd.ifCond(s -> x.lt(0), s -> s.constant(0f), s -> x.mul(x)));
    });
    // Named, and with an outer predicate that only the inner condition's Switch records.
    add("steps " + value, g -> {
      SDVariable x = g.fed(Nd4j.scalar(value)), isPositive = x.gt(0);
      return g.sd.ifCond(
          "step",
          "outer",
          sd -> isPositive,
          sd -> sd.ifCond("high", "inner", s -> x.gt(1), s -> s.constant(3f), s -> s.constant(2f)),
          sd -> sd.constant(1f));
    });
    add("a loop or a constant " + value, g -> {
      SDVariable x = g.fed(Nd4j.scalar(value)), isPositive = x.gt(0);
      return g.sd.ifCond(
          sd -> isPositive,
          sd -> sd.whileLoop(all(x), (s, v) -> v[0].lt(5), (s, v) -> all(v[0].mul(3)))[0],
          sd -> sd.constant(7f));
    });
  }

  private void loops(int trips) {
    add("count " + trips, g -> g.sd.whileLoop(
        all(number(g, trips), number(g, 0)),
        (sd, v) -> v[0].gt(0),
        (sd, v) -> all(v[0].sub(1), v[1].add(v[0]))));
    add("loop over a layer " + trips, g -> {
      SDVariable w = g.weight(4, 4), stop = number(g, trips);
      return g.sd.whileLoop(
          all(g.sd.constant(0), g.normal(2, 4), stop),
          (sd, v) -> v[0].lt(v[2]),
          (sd, v) -> all(v[0].add(1), sd.math().tanh(v[1].mmul(w)), v[2]))[1];
    });
    add("condition on an outer value " + trips, g -> {
      SDVariable stop = number(g, trips), x = g.normal(2).add(1);
      return g.sd.whileLoop(
          all(g.sd.constant(0), g.normal(2)),
          (sd, v) -> v[0].lt(stop),
          (sd, v) -> all(v[0].add(sd.constant(1)), v[1].mul(x)));
    });
    add("two loops " + trips, g -> {
      SDVariable[] first = g.sd.whileLoop(
          all(number(g, 0), g.normal(2)), (sd, v) -> v[0].lt(trips), (sd, v) -> all(v[0].add(1), v[1].mul(2)));
      return g.sd.whileLoop(first, (sd, v) -> v[0].gt(0), (sd, v) -> all(v[0].sub(1), v[1].add(1)));
    });
    add("swap " + trips, g -> g.sd.whileLoop(
        all(number(g, trips), g.normal(3), g.normal(3)),
        (sd, v) -> v[0].gt(0),
        (sd, v) -> all(v[0].sub(1), v[2].add(0), v[1].add(v[2]))));
    add("growing [numpy] " + trips, g -> g.sd.whileLoop(
        all(number(g, trips), g.normal(1)),
        (sd, v) -> v[0].gt(0),
        (sd, v) -> all(v[0].sub(1), sd.concat(0, v[1], v[1].mul(2))))[1]);
    add("if in a loop " + trips, g -> g.sd.whileLoop(
        all(number(g, trips), g.normal(3)),
        (sd, v) -> v[0].gt(0),
        (sd, v) -> all(v[0].sub(1), sd.ifCond(s -> v[0].gt(2), s -> v[1].add(1), s -> v[1].mul(2))))[1]);
    add("loop in an if " + trips, g -> {
      SDVariable n = number(g, trips), x = g.normal(3);
      return g.sd.ifCond(
          sd -> n.lt(3),
          sd -> x.neg(),
          sd -> sd.whileLoop(all(n, x), (s, v) -> v[0].gt(0), (s, v) -> all(v[0].sub(1), v[1].mul(2)))[1]);
    });
    add("nested loops " + trips, g -> g.sd.whileLoop(
        all(number(g, trips), number(g, 0)),
        (sd, v) -> v[0].gt(0),
        (sd, v) -> {
          SDVariable[] start = all(v[0].add(0), v[1].add(0));
          SDVariable[] inner =
              sd.whileLoop(start, (s, u) -> u[0].gt(0), (s, u) -> all(u[0].sub(1), u[1].add(u[0])));
          return all(v[0].sub(1), inner[1]);
        })[1]);
  }

  // Java cannot put a placeholder itself in a list, so the values are results of ops.
  private void lists() {
    add("list write and stack", g -> {
      TensorArray list = g.sd.tensorArray(DataType.FLOAT);
      SDVariable flow = list.write(list.getVar(), 0, g.normal(2, 2).neg());
      return list.stack(list.write(flow, 1, g.normal(2, 2).neg()));
    });
    add("list gather", g -> {
      TensorArray list = g.sd.tensorArray(DataType.FLOAT);
      return list.gather(list.unstack(list.getVar(), g.normal(4, 2).neg()), 3, 0, 1);
    });
    add("list read", g -> {
      TensorArray list = g.sd.tensorArray(DataType.FLOAT);
      SDVariable flow = list.scatter(list.getVar(), g.normal(3, 2).neg(), 0, 1, 2);
      SDVariable element = list.read(1);
      element.addControlDependency(flow);
      return element;
    });
    add("list scatter out of order", g -> {
      TensorArray list = g.sd.tensorArray(DataType.FLOAT);
      return list.stack(list.scatter(list.getVar(), g.normal(3, 2).neg(), 2, 0, 1));
    });
    add("list gather of one", g -> {
      TensorArray list = g.sd.tensorArray(DataType.FLOAT);
      return list.gather(list.unstack(list.getVar(), g.normal(3, 2).neg()), 1);
    });
    add("list concat", g -> {
      TensorArray list = g.sd.tensorArray(DataType.FLOAT);
      SDVariable flow = list.write(list.write(list.getVar(), 0, g.normal(2, 3).neg()), 1, g.normal(1, 3).neg());
      SDVariable joined = list.concat(flow);
      joined.addControlDependency(flow);
      return joined;
    });
    add("list size", g -> {
      TensorArray list = g.sd.tensorArray(DataType.FLOAT);
      return list.size(list.write(list.getVar(), 2, g.normal(2).neg()));
    });
  }
}
