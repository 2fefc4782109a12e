package client;

import com.google.flatbuffers.FlatBufferBuilder;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import io.grpc.stub.ClientCalls;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.nd4j.graph.FlatDropRequest;
import org.nd4j.graph.FlatInferenceRequest;
import org.nd4j.graph.FlatResponse;
import org.nd4j.graph.FlatResult;
import org.nd4j.graph.FlatVariable;
import org.nd4j.graph.IntPair;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Sends and reads what ND4J's own gRPC client does, with ND4J's own FlatBuffers classes. */
record StockClient(Channel channel, String schemaPackage) {
  record Id(int node, int index) {
    static Id of(FlatVariable variable) {
      return new Id(variable.id().first(), variable.id().second());
    }
  }

  /** `arrays` has every result twice: under its name and under its Id. */
  record Reply(Map<Object, INDArray> arrays, FlatResult message) {}

  void register(ByteBuffer graph) {
    expectOk(call("RegisterGraph", graph));
  }

  void replace(ByteBuffer graph) {
    expectOk(call("ReplaceGraph", graph));
  }

  void forget(long graphId) {
    FlatBufferBuilder builder = new FlatBufferBuilder();
    builder.finish(FlatDropRequest.createFlatDropRequest(builder, graphId));
    expectOk(call("ForgetGraph", builder.dataBuffer()));
  }

  /** The keys are names or Ids. */
  Reply infer(long graphId, Map<?, INDArray> inputs) {
    FlatBufferBuilder builder = new FlatBufferBuilder();
    int[] variables = inputs.entrySet().stream()
        .mapToInt(input -> variable(builder, input.getKey(), input.getValue()))
        .toArray();
    int vector = FlatInferenceRequest.createVariablesVector(builder, variables);
    builder.finish(FlatInferenceRequest.createFlatInferenceRequest(builder, graphId, vector, 0));

    FlatResult result = FlatResult.getRootAsFlatResult(call("InferenceRequest", builder.dataBuffer()));
    Map<Object, INDArray> arrays = new HashMap<>();
    for (int index = 0; index < result.variablesLength(); index++) {
      FlatVariable variable = result.variables(index);
      INDArray array = Nd4j.createFromFlatArray(variable.ndarray());
      arrays.put(variable.name(), array);
      arrays.put(Id.of(variable), array);
    }
    return new Reply(arrays, result);
  }

  private static int variable(FlatBufferBuilder builder, Object key, INDArray value) {
    Id id = key instanceof Id given ? given : new Id(0, 0);
    int name = key instanceof String given ? builder.createString(given) : 0;
    int pair = IntPair.createIntPair(builder, id.node(), id.index());
    int array = value.toFlatArray(builder);
    return FlatVariable.createFlatVariable(builder, pair, name, (byte) 0, 0, array, -1, (byte) 0, 0, 0, 0);
  }

  private static void expectOk(ByteBuffer reply) {
    int status = FlatResponse.getRootAsFlatResponse(reply).status();
    if (status != 0) {
      throw new IllegalStateException("the reply has status " + status);
    }
  }

  private ByteBuffer call(String method, ByteBuffer message) {
    var descriptor = MethodDescriptor.newBuilder(new Bare(), new Bare())
        .setType(MethodDescriptor.MethodType.UNARY)
        .setFullMethodName(schemaPackage + ".GraphInferenceServer/" + method)
        .build();
    CallOptions options = CallOptions.DEFAULT.withDeadlineAfter(2, TimeUnit.MINUTES);
    return ClientCalls.blockingUnaryCall(channel, descriptor, options, message);
  }

  private static final class Bare implements MethodDescriptor.Marshaller<ByteBuffer> {
    @Override
    public InputStream stream(ByteBuffer message) {
      byte[] bytes = new byte[message.remaining()];
      message.duplicate().get(bytes);
      return new ByteArrayInputStream(bytes);
    }

    @Override
    public ByteBuffer parse(InputStream stream) {
      try {
        return ByteBuffer.wrap(stream.readAllBytes());
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }
  }
}
