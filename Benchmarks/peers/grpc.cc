/*
 * A unary echo over gRPC, on a Unix socket with no encryption.
 *
 *   echo-grpc   PATH                      echo service that listens on PATH
 *   client-grpc PATH BROKER ECHO SECONDS  measures, as measure.h describes
 *
 * The messages are raw bytes, so no time goes to Protocol Buffers. Each side is one thread on a completion queue,
 * which spares gRPC the changes of thread that its synchronous and callback servers make.
 */
#include <absl/synchronization/mutex.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <memory>
#include <string>

extern "C" {
#include "measure.h"
#include "support.h"
}

namespace {

const std::string METHOD = "/example.Echo/Echo";

std::string unix_address(const char *path) { return std::string("unix:") + path; }

/* The server's side of one call. It is the tag of its own operations, and deletes itself after the last. */
class Echo {
public:
    Echo(grpc::AsyncGenericService &service, grpc::ServerCompletionQueue &queue) : service(service), queue(queue) {
        service.RequestCall(&context, &stream, &queue, &queue, this);
    }

    void advance() {
        switch (state) {
        case State::awaiting_call:
            state = State::reading;
            stream.Read(&message, this);
            break;
        case State::reading:
            state = State::replying;
            stream.WriteAndFinish(message, grpc::WriteOptions(), grpc::Status::OK, this);
            break;
        case State::replying:
            new Echo(service, queue);
            delete this;
            break;
        }
    }

private:
    enum class State { awaiting_call, reading, replying };

    grpc::AsyncGenericService &service;
    grpc::ServerCompletionQueue &queue;
    State state = State::awaiting_call;
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream{&context};
    grpc::ByteBuffer message;
};

void run_echo(const char *path) {
    grpc::AsyncGenericService service;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(unix_address(path), grpc::InsecureServerCredentials());
    builder.RegisterAsyncGenericService(&service);
    auto queue = builder.AddCompletionQueue();
    auto server = builder.BuildAndStart();
    if (!server) die(path, EADDRNOTAVAIL);
    /* With spares beyond a full window, no call has to wait for the server to ask for it. */
    for (int i = 0; i < 2 * WINDOW; i++) new Echo(service, *queue);
    ready();
    for (;;) {
        void *tag;
        bool succeeded;
        if (!queue->Next(&tag, &succeeded)) return;
        /* A call that fails is left unanswered, which happens only once the client has gone. */
        if (succeeded) static_cast<Echo *>(tag)->advance();
    }
}

class Client {
public:
    explicit Client(const char *path) : stub(connect(path)) {}

    void start_call(size_t size) {
        /* A static slice lends gRPC the payload without a copy. */
        grpc::Slice slice(payload, size, grpc::Slice::STATIC_SLICE);
        auto *call = new Call;
        call->reader = stub.PrepareUnaryCall(&call->context, METHOD, grpc::ByteBuffer(&slice, 1), &queue);
        call->reader->StartCall();
        call->reader->Finish(&call->reply, &call->status, call);
    }

    void await_reply(size_t size) {
        void *tag;
        bool succeeded;
        if (!queue.Next(&tag, &succeeded) || !succeeded) die("completion queue", ECONNRESET);
        std::unique_ptr<Call> call(static_cast<Call *>(tag));
        if (!call->status.ok()) die(call->status.error_message().c_str(), EPROTO);
        if (call->reply.Length() != size) die("reply", EBADMSG);
    }

private:
    struct Call {
        grpc::ClientContext context;
        std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
        grpc::ByteBuffer reply;
        grpc::Status status;
    };

    /* A channel connects lazily, which would otherwise use up the first phase's warm-up. */
    static std::shared_ptr<grpc::Channel> connect(const char *path) {
        grpc::ChannelArguments options;
        /* Being ready to retry costs every call some time, and no other case retries. */
        options.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
        auto channel = grpc::CreateCustomChannel(unix_address(path), grpc::InsecureChannelCredentials(), options);
        auto deadline = std::chrono::system_clock::now() + std::chrono::seconds(5);
        if (!channel->WaitForConnected(deadline)) die(path, ETIMEDOUT);
        return channel;
    }

    grpc::CompletionQueue queue;
    grpc::GenericStub stub;
};

void *open_client(const char *path) { return new Client(path); }

void close_client(void *client) { delete static_cast<Client *>(client); }

void call(void *connection, size_t size) {
    auto *client = static_cast<Client *>(connection);
    client->start_call(size);
    client->await_reply(size);
}

/* gRPC decides for itself which messages share a write. */
long pipeline(void *connection, double until, bool /* batched */) {
    auto *client = static_cast<Client *>(connection);
    long sent = 0;
    for (long done = 0;; done++) {
        for (; sent - done < WINDOW && now_us() < until; sent++) client->start_call(SMALL);
        if (done == sent) return done;
        client->await_reply(SMALL);
    }
}

}  // namespace

int main(int argc, char **argv) {
    /* Debian builds Abseil with its deadlock detector on, which slows every lock. A release build has it off. */
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

    const std::string role = argc > 1 ? argv[1] : "";
    if (role == "echo-grpc" && argc == 3) {
        run_echo(argv[2]);
    } else if (role == "client-grpc" && argc == 6) {
        transport grpc_transport{};
        grpc_transport.open = open_client;
        grpc_transport.close = close_client;
        grpc_transport.call = call;
        grpc_transport.pipeline = pipeline;
        run_client(&grpc_transport, argv + 2);
    } else {
        die("arguments (see the top of grpc.cc)", EINVAL);
    }
    return 0;
}
