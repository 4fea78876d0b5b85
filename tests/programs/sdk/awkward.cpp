// Clients that do what a real one does on a bad day, and one that prints the catalogue of functions.
#include "client.h"

#define FAILS(call, status) EXPECT((call) == ROCPROFILER_STATUS_ERROR_##status)

namespace {

void ignore(Record, Word *, void *) {}
void ignore_batch(Context, Buffer, Header **, size_t, void *, u64) {}

// It throws from every sort of callback, through a frame that has something to destroy.
namespace thrower {

std::atomic<u64> thrown, destroyed;

struct Exception {
    ~Exception() { destroyed++; }
};

[[noreturn]] void fail() {
    EXPECT(std::uncaught_exceptions() == 0);
    std::string on_the_way(100, 'x');
    thrown++;
    throw Exception();
}

u64 answer(int, u64) { fail(); }

void initialize() {
    for (int kind : {CALLBACK(HIP_RUNTIME_API), CALLBACK(KERNEL_DISPATCH), CALLBACK(CODE_OBJECT)})
        take_callbacks(state.context, kind, [](Record, Word *, void *) { fail(); });
    auto on_batch = [](Context, Buffer, Header **, size_t, void *, u64) { fail(); };
    OK(rocprofiler_create_buffer(state.context, 4096, 0, ROCPROFILER_BUFFER_POLICY_LOSSLESS, on_batch, nullptr, &state.buffer));
    OK(rocprofiler_configure_buffer_tracing_service(state.context, BUFFER(KERNEL_DISPATCH), nullptr, 0, state.buffer));
    take_requests<answer>({REQUEST(KERNEL_DISPATCH)});
    OK(rocprofiler_start_context(state.context));

    // An exception from a callback that runs at once is its caller's to catch.
    try {
        rocprofiler_iterate_callback_tracing_kinds([](int, void *) -> int { fail(); }, nullptr);
        EXPECT(!"the exception came back");
    } catch (Exception &) {
    }
}

void finalize() {
    print("exceptions", thrown.load(), destroyed.load());
    fail();
}

} // namespace thrower

// It calls HIP and the SDK from its callbacks, and flushes as a code object is unloaded.
namespace reentrant {

void call_hip() {
    int device;
    EXPECT(((int (*)(int *))dlsym(RTLD_DEFAULT, "hipGetDevice"))(&device) == 0);
}

void on_call(Record record, Word *, void *) {
    EXPECT(record.operation != HIP(hipGetDevice));
    if (record.phase != PHASE(EXIT)) return;
    call_hip();
    OK(rocprofiler_stop_context(state.context));
    OK(rocprofiler_start_context(state.context));
}

void on_code_object(Record record, Word *word, void *) {
    if (record.operation != ROCPROFILER_CODE_OBJECT_LOAD) {
        auto &kernel = as<KernelSymbol>(record.payload);
        // A kernel's code is aligned to 256 bytes, and is not its descriptor.
        EXPECT(kernel.kernel_code_entry_byte_offset != 0 && kernel.kernel_address.value % 256 == 0);
        return;
    }
    auto &code = as<CodeObject>(record.payload);
    EXPECT(code.hsa_agent.handle && state.agents.count(code.agent_id.handle) && code.load_delta == int64_t(code.load_base));
    if (record.phase == PHASE(LOAD)) {
        bool is_in_memory = code.storage_type == ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY;
        EXPECT(is_in_memory ? !memcmp((void *)code.memory_base, "\177ELF", 4) : !strncmp(code.uri, "file://", 7));
        word->value = code.code_object_id;
        return;
    }
    EXPECT(word->value == code.code_object_id);
    OK(rocprofiler_flush_buffer(state.buffer));
    print("flushed", this_thread());
}

void on_record(Header &header) {
    call_hip();
    FAILS(rocprofiler_flush_buffer(state.buffer), BUFFER_BUSY);
    FAILS(rocprofiler_destroy_buffer(state.buffer), BUFFER_BUSY);
    print_kernel(header);
}

void initialize() {
    take_callbacks(state.context, CALLBACK(HIP_RUNTIME_API), on_call);
    take_callbacks(state.context, CALLBACK(CODE_OBJECT), on_code_object);
    take_records<on_record>({BUFFER(KERNEL_DISPATCH)});
    OK(rocprofiler_start_context(state.context));
}

} // namespace reentrant

// It has itself finalized from the callback of its first wait for the GPU.
namespace quitter {

bool has_ended;

void on_call(Record record, Word *, void *) {
    EXPECT(!has_ended);
    if (record.operation == HIP(hipDeviceSynchronize) && record.phase == PHASE(EXIT)) state.finalize_now(*state.id);
}

void initialize() {
    take_callbacks(state.context, CALLBACK(HIP_RUNTIME_API), on_call);
    take_records<print_kernel>({BUFFER(KERNEL_DISPATCH)});
    OK(rocprofiler_start_context(state.context));
}

void finalize() {
    state.finalize_now(*state.id);
    OK(rocprofiler_flush_buffer(state.buffer));
    FAILS(rocprofiler_start_context(state.context), CONFIGURATION_LOCKED);
    has_ended = true;
}

} // namespace quitter

// It passes null pointers, stale handles and wrong sizes, and asks for what is not served.
namespace careless {

void initialize() {
    Context context = state.context, no_context = {12345};
    Buffer buffer = {}, no_buffer = {12345};
    const auto hip = CALLBACK(HIP_RUNTIME_API);
    const auto lossless = ROCPROFILER_BUFFER_POLICY_LOSSLESS;
    const char *name = "";
    int answer = 1, operation = -1;
    u64 *no_word = nullptr;

    FAILS(rocprofiler_create_context(nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_get_timestamp(no_word), INVALID_ARGUMENT);
    FAILS(rocprofiler_context_is_active(context, nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_start_context(no_context), CONTEXT_NOT_FOUND);
    FAILS(rocprofiler_stop_context({0}), CONTEXT_NOT_FOUND);
    FAILS(rocprofiler_context_is_valid(no_context, &answer), CONTEXT_NOT_FOUND);
    EXPECT(answer == 0);
    FAILS(rocprofiler_push_external_correlation_id(no_context, this_thread(), {1}), CONTEXT_NOT_FOUND);
    FAILS(rocprofiler_push_external_correlation_id(context, 0, {1}), INVALID_ARGUMENT);
    OK(rocprofiler_pop_external_correlation_id(context, this_thread(), nullptr));

    FAILS(rocprofiler_configure_callback_tracing_service(context, hip, nullptr, 0, nullptr, nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_configure_callback_tracing_service(context, hip, nullptr, 3, ignore, nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_configure_callback_tracing_service(context, hip, &operation, -1, ignore, nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_configure_callback_tracing_service(context, hip, &operation, 1, ignore, nullptr), OPERATION_NOT_FOUND);
    FAILS(rocprofiler_configure_callback_tracing_service(context, decltype(hip)(31), nullptr, 0, ignore, nullptr), KIND_NOT_FOUND);
    take_callbacks(context, hip, ignore);
    FAILS(rocprofiler_configure_callback_tracing_service(context, hip, nullptr, 0, ignore, nullptr), SERVICE_ALREADY_CONFIGURED);

    FAILS(rocprofiler_create_buffer(context, 0, 0, lossless, ignore_batch, nullptr, &buffer), INVALID_ARGUMENT);
    FAILS(rocprofiler_create_buffer(no_context, 64, 0, lossless, ignore_batch, nullptr, &buffer), CONTEXT_NOT_FOUND);
    FAILS(rocprofiler_configure_buffer_tracing_service(context, BUFFER(MEMORY_COPY), nullptr, 0, no_buffer), BUFFER_NOT_FOUND);
    // No memory is taken for a buffer's size.
    auto never = [](Context, Buffer, Header **, size_t, void *, u64) { EXPECT(!"the buffer is destroyed"); };
    OK(rocprofiler_create_buffer(context, -1, -1, ROCPROFILER_BUFFER_POLICY_DISCARD, never, nullptr, &buffer));
    OK(rocprofiler_configure_buffer_tracing_service(context, BUFFER(KERNEL_DISPATCH), nullptr, 0, buffer));
    FAILS(rocprofiler_assign_callback_thread(buffer, {12345}), THREAD_NOT_FOUND);
    OK(rocprofiler_destroy_buffer(buffer));
    FAILS(rocprofiler_flush_buffer(buffer), BUFFER_NOT_FOUND);
    FAILS(rocprofiler_destroy_buffer(buffer), BUFFER_NOT_FOUND);

    auto on_agents = [](rocprofiler_agent_version_t, const void **, size_t, void *) { return ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND; };
    FAILS(rocprofiler_query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, on_agents, 320, nullptr), INCOMPATIBLE_ABI);
    FAILS(rocprofiler_query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_NONE, on_agents, 312, nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, on_agents, 304, nullptr), AGENT_NOT_FOUND);

    FAILS(rocprofiler_query_callback_tracing_kind_name(-1, &name, nullptr), KIND_NOT_FOUND);
    EXPECT(!name);
    FAILS(rocprofiler_query_buffer_tracing_kind_operation_name(BUFFER(HIP_RUNTIME_API), 5000, &name, nullptr), OPERATION_NOT_FOUND);
    FAILS(rocprofiler_iterate_buffer_tracing_kinds(nullptr, nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_iterate_callback_tracing_kind_operation_args({}, nullptr, 1, nullptr), INVALID_ARGUMENT);
    FAILS(rocprofiler_iterate_buffer_tracing_record_args({}, nullptr, nullptr), INVALID_ARGUMENT);
    EXPECT(!strcmp(rocprofiler_get_status_name(Status(ROCPROFILER_STATUS_LAST - 1)), "ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_REGISTER_VERSION"));
    EXPECT(!rocprofiler_get_status_string(ROCPROFILER_STATUS_LAST));

    for (int repeat = 0; repeat < 2; repeat++) {
        FAILS(rocprofiler_iterate_agent_supported_counters(1, nullptr, nullptr), NOT_IMPLEMENTED);
        FAILS(rocprofiler_configure_pc_sampling_service(context, 1, 1, 1, 1, buffer, 0), NOT_IMPLEMENTED);
        FAILS(rocprofiler_configure_dispatch_thread_trace_service(context, 1, nullptr, 0, nullptr, nullptr, nullptr), NOT_IMPLEMENTED);
        Context other = {};
        OK(rocprofiler_create_context(&other));
        take_callbacks(other, CALLBACK(ROCJPEG_API), ignore);
    }
    OK(rocprofiler_start_context(context));
}

void finalize() {
    Context context = {};
    FAILS(rocprofiler_create_context(&context), CONFIGURATION_LOCKED);
    FAILS(rocprofiler_configure_callback_tracing_service(state.context, CALLBACK(MEMORY_COPY), nullptr, 0, ignore, nullptr), CONFIGURATION_LOCKED);
    FAILS(rocprofiler_force_configure(configure), CONFIGURATION_LOCKED);
    int status;
    OK(rocprofiler_is_finalized(&status));
    EXPECT(status == -1);
}

} // namespace careless

// It prints `LIST: NUMBER NAME` for each kind, status and operation. An operation's list is its kind, and it comes
// with the name and the offset of each argument.
namespace catalogue {

u64 zeros[32];

int on_operation(int kind, int operation, void *) {
    const char *kind_name, *name;
    OK(rocprofiler_query_callback_tracing_kind_name(kind, &kind_name, nullptr));
    OK(rocprofiler_query_callback_tracing_kind_operation_name(kind, operation, &name, nullptr));
    std::string line = std::string(kind_name) + ": " + std::to_string(operation) + " " + name;
    auto append = [](int, int, uint32_t, const void *address, int, const char *, const char *name, const char *, int, void *line) {
        return *(std::string *)line += " " + std::string(name) + "@" + std::to_string((char *)address - (char *)(zeros + 1)), 0;
    };
    Record record = {.kind = rocprofiler_callback_tracing_kind_t(kind), .operation = operation, .payload = zeros};
    rocprofiler_iterate_callback_tracing_kind_operation_args(record, append, 1, &line);
    return dprintf(1, "%s\n", line.c_str()), 0;
}

void initialize() {
    auto on_callback_kind = [](int kind, void *) {
        const char *name;
        OK(rocprofiler_query_callback_tracing_kind_name(kind, &name, nullptr));
        dprintf(1, "CALLBACK: %d %s\n", kind, name);
        return int(rocprofiler_iterate_callback_tracing_kind_operations(kind, on_operation, nullptr));
    };
    auto on_buffer_kind = [](int kind, void *) {
        const char *name;
        OK(rocprofiler_query_buffer_tracing_kind_name(kind, &name, nullptr));
        return dprintf(1, "BUFFER: %d %s\n", kind, name), 0;
    };
    OK(rocprofiler_iterate_callback_tracing_kinds(on_callback_kind, nullptr));
    OK(rocprofiler_iterate_buffer_tracing_kinds(on_buffer_kind, nullptr));
    const char *name;
    for (int kind = 0; !rocprofiler_query_external_correlation_id_request_kind_name(RequestKind(kind), &name, nullptr); kind++)
        dprintf(1, "REQUEST: %d %s\n", kind, name);
    for (int status = 0; (name = rocprofiler_get_status_name(Status(status))); status++) dprintf(1, "STATUS: %d %s\n", status, name);
}

} // namespace catalogue

} // namespace

CLIENTS({"thrower", false, thrower::initialize, thrower::finalize},
        {"stillborn", true, [] { throw std::runtime_error("in initialize"); }},
        {"reentrant", false, reentrant::initialize},
        {"quitter", true, quitter::initialize, quitter::finalize},
        {"careless", true, careless::initialize, careless::finalize},
        {"catalogue", true, catalogue::initialize})
