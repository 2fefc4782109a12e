package client;

import client.StockClient.Id;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.nd4j.autodiff.execution.conf.ExecutorConfiguration;
import org.nd4j.autodiff.execution.conf.OutputMode;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.graph.FlatGraph;
import org.nd4j.graph.FlatResult;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;

/** Compares a running server with SameDiff. Its arguments are the address and GraphBuilder's file. */
public final class Checks {
  private interface Check {
    void run() throws Exception;
  }

  private static final long GRAPH = 7;
  private final StockClient client;
  private final Map<String, INDArray> feeds = Map.of("x", Nd4j.randn(DataType.FLOAT, 5, 4));

  private Checks(StockClient client) {
    this.client = client;
  }

  public static void main(String[] arguments) {
    Nd4j.getRandom().setSeed(0);
    ManagedChannel channel = ManagedChannelBuilder.forTarget(arguments[0]).usePlaintext().build();
    Checks checks = new Checks(new StockClient(channel, "org.nd4j.graph"));
    Map<String, Check> all = new LinkedHashMap<>();
    for (String name : List.of("graph", "nd4j.graph", "org.nd4j.graph", "sd.graph")) {
      all.put("inputs by name, in the package " + name, new Checks(new StockClient(channel, name))::byName);
    }
    all.put("inputs and results by id", checks::byId);
    all.put("SameDiff's default id and output mode", checks::defaults);
    all.put("F order and views", checks::layouts);
    all.put("a weight fed for one request", checks::fedWeight);
    all.put("replace and forget", checks::lifeCycle);
    all.put("timings", checks::timings);
    for (DataType type : List.of(DataType.FLOAT, DataType.DOUBLE, DataType.HALF, DataType.BFLOAT16,
        DataType.INT8, DataType.INT16, DataType.INT32, DataType.INT64, DataType.UINT8, DataType.UINT16)) {
      all.put("arithmetic, a scalar and booleans from " + type, () -> checks.dataType(type));
    }
    all.put("SameDiff runs GraphBuilder's file", () -> checks.built(Path.of(arguments[1])));

    int failures = 0;
    for (var entry : all.entrySet()) {
      try {
        checks.client.forget(GRAPH);
        entry.getValue().run();
        System.out.println("ok      " + entry.getKey());
      } catch (Exception | AssertionError error) {
        System.out.println("FAILED  " + entry.getKey());
        error.printStackTrace(System.out);
        failures++;
      }
    }
    channel.shutdownNow();
    System.out.printf("%d checks, %d failed%n", all.size(), failures);
    System.exit(failures == 0 ? 0 : 1);
  }

  private void byName() {
    SameDiff sd = registered(network());
    expectSame(sd.output(feeds, "out"), client.infer(GRAPH, feeds).arrays());
  }

  private void byId() {
    SameDiff sd = registered(network());
    ByteBuffer graph = bytes(sd);
    var reply = client.infer(GRAPH, Map.of(idOf(graph, "x"), feeds.get("x")));
    expectSame(Map.of(idOf(graph, "out"), sd.outputSingle(feeds, "out")), reply.arrays());
  }

  private void defaults() {
    SameDiff sd = network();
    client.register(sd.asFlatBuffers(false));
    expectSame(sd.output(feeds, "product", "hidden", "out"), client.infer(0, feeds).arrays());
    client.forget(0);
  }

  private void layouts() {
    SameDiff sd = registered(network());
    INDArray view = Nd4j.randn(DataType.FLOAT, 5, 8).get(NDArrayIndex.all(), NDArrayIndex.interval(1, 2, 8));
    for (INDArray x : List.of(feeds.get("x").dup('f'), view)) {
      expectSame(sd.output(Map.of("x", x), "out"), client.infer(GRAPH, Map.of("x", x)).arrays());
    }
  }

  private void fedWeight() {
    SameDiff sd = registered(network());
    Map<String, INDArray> before = sd.output(feeds, "out");
    INDArray w = Nd4j.randn(DataType.FLOAT, 4, 3);
    sd.getVariable("w").setArray(w);
    expectSame(sd.output(feeds, "out"), client.infer(GRAPH, Map.of("x", feeds.get("x"), "w", w)).arrays());
    expectSame(before, client.infer(GRAPH, feeds).arrays());
  }

  private void lifeCycle() {
    SameDiff first = registered(network());
    SameDiff second = network();
    expectStatus(Status.Code.ALREADY_EXISTS, () -> client.register(bytes(second)));
    expectSame(first.output(feeds, "out"), client.infer(GRAPH, feeds).arrays());
    client.replace(bytes(second));
    expectSame(second.output(feeds, "out"), client.infer(GRAPH, feeds).arrays());
    expectStatus(Status.Code.INVALID_ARGUMENT, () -> client.infer(GRAPH, Map.of()));
    client.forget(GRAPH);
    expectStatus(Status.Code.NOT_FOUND, () -> client.infer(GRAPH, feeds));
  }

  private void timings() {
    SameDiff sd = registered(network());
    FlatResult result = client.infer(GRAPH, feeds).message();
    Set<String> names = new HashSet<>();
    long nanoseconds = 0;
    for (int index = 0; index < result.timingLength(); index++) {
      names.add(result.timing(index).name());
      nanoseconds += result.timing(index).timing().first();
    }
    expect(names.equals(sd.getOps().keySet()), "timings for " + names + ", not " + sd.getOps().keySet());
    expect(nanoseconds > 0, "the timings sum to " + nanoseconds);
  }

  private void dataType(DataType type) {
    SameDiff sd = SameDiff.create();
    SDVariable x = sd.placeHolder("x", type, 2, 3);
    SDVariable y = sd.placeHolder("y", type, 2, 3);
    x.mul(y).add("sum", x);
    sd.max("largest", x);
    sd.gt("greater", x, y);
    registered(sd);
    Map<String, INDArray> inputs = Map.of(
        "x", Nd4j.createFromArray(1, 9, 3, 7, 5, 2).reshape(2, 3).castTo(type),
        "y", Nd4j.createFromArray(4, 2, 3, 8, 1, 6).reshape(2, 3).castTo(type));
    expectSame(sd.output(inputs, "sum", "largest", "greater"), client.infer(GRAPH, inputs).arrays());
  }

  private void built(Path file) throws Exception {
    SameDiff sd = SameDiff.load(file.toFile(), false);
    ByteBuffer graph = ByteBuffer.wrap(Files.readAllBytes(file));
    client.register(graph);
    var reply = client.infer(FlatGraph.getRootAsFlatGraph(graph).id(), feeds);
    List<String> last = sd.getVariables().values().stream()
        .filter(variable -> variable.getInputsForOp() == null)
        .map(variable -> variable.getName())
        .toList();
    expect(!last.isEmpty(), "the graph has no results");
    expectSame(sd.output(feeds, last), reply.arrays());
  }

  /** With new weights each time. */
  private static SameDiff network() {
    SameDiff sd = SameDiff.create();
    SDVariable x = sd.placeHolder("x", DataType.FLOAT, -1, 4);
    SDVariable product = x.mmul("product", sd.var("w", Nd4j.randn(DataType.FLOAT, 4, 3)));
    SDVariable hidden = sd.nn().relu("hidden", product.add(sd.var("b", Nd4j.randn(DataType.FLOAT, 3))), 0);
    sd.nn().softmax("out", hidden, 1);
    return sd;
  }

  private SameDiff registered(SameDiff sd) {
    client.register(bytes(sd));
    return sd;
  }

  private static ByteBuffer bytes(SameDiff sd) {
    return sd.asFlatBuffers(GRAPH, ExecutorConfiguration.builder().outputMode(OutputMode.IMPLICIT).build(), false);
  }

  private static Id idOf(ByteBuffer bytes, String name) {
    FlatGraph graph = FlatGraph.getRootAsFlatGraph(bytes);
    for (int index = 0; index < graph.variablesLength(); index++) {
      if (graph.variables(index).name().equals(name)) {
        return Id.of(graph.variables(index));
      }
    }
    throw new AssertionError("the graph has no variable " + name);
  }

  private static void expectSame(Map<?, INDArray> expected, Map<Object, INDArray> served) {
    expected.forEach((key, theirs) -> {
      INDArray ours = served.get(key);
      expect(ours != null, "the reply has " + served.keySet() + ", but not " + key);
      expect(ours.dataType() == theirs.dataType(), key + " is " + ours.dataType() + ", not " + theirs.dataType());
      expect(
          Arrays.equals(ours.shape(), theirs.shape())
              && ours.castTo(DataType.DOUBLE).equalsWithEps(theirs.castTo(DataType.DOUBLE), 1e-5),
          key + " is " + ours + ", but SameDiff gives " + theirs);
    });
  }

  private static void expectStatus(Status.Code code, Runnable call) {
    try {
      call.run();
    } catch (StatusRuntimeException error) {
      expect(error.getStatus().getCode() == code, "expected " + code + ", not " + error.getStatus());
      return;
    }
    throw new AssertionError("expected " + code + ", but the call succeeded");
  }

  private static void expect(boolean condition, String otherwise) {
    if (!condition) {
      throw new AssertionError(otherwise);
    }
  }
}
