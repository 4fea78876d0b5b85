// What every client of the SDK in these tests has.
//
// The headers are those of Triton's wheel, which has only what Proton uses. The rest is declared here, in
// our own words. A client prints lines of the form `NAME.WHAT NUMBER...`, where NAME is its own.
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/external_correlation.h>
#include <rocprofiler-sdk/hip/api_args.h>
#include <rocprofiler-sdk/hip/runtime_api_id.h>
#include <rocprofiler-sdk/internal_threading.h>
#include <rocprofiler-sdk/marker/api_id.h>
#include <rocprofiler-sdk/registration.h>
// The wheel's copies of these two give their functions no linkage.
extern "C" {
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
}

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

// It ends the process at once, since exit handlers would run the client again.
#define EXPECT(condition) \
    ((condition) ? (void)0 : (dprintf(2, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(1)))
#define OK(call) EXPECT((call) == ROCPROFILER_STATUS_SUCCESS)
#define CALLBACK(kind) ROCPROFILER_CALLBACK_TRACING_##kind
#define BUFFER(kind) ROCPROFILER_BUFFER_TRACING_##kind
#define REQUEST(kind) ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_##kind
#define PHASE(phase) ROCPROFILER_CALLBACK_PHASE_##phase
#define HIP(function) ROCPROFILER_HIP_RUNTIME_API_ID_##function

using u64 = uint64_t;
using Status = rocprofiler_status_t;
using Context = rocprofiler_context_id_t;
using Buffer = rocprofiler_buffer_id_t;
using Record = rocprofiler_callback_tracing_record_t;
using Header = rocprofiler_record_header_t;
using Word = rocprofiler_user_data_t;
using KernelRecord = rocprofiler_buffer_tracing_kernel_dispatch_record_t;
using KernelSymbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
using CodeObject = rocprofiler_callback_tracing_code_object_load_data_t;
using HipData = rocprofiler_callback_tracing_hip_api_data_t;
using RequestKind = rocprofiler_external_correlation_id_request_kind_t;

// The later kinds, of SDK 1.3.
enum { CALLBACK(HIP_GRAPH) = 22, CALLBACK(HIP_EVENT) = 26, BUFFER(HIP_GRAPH) = 33, BUFFER(HIP_EVENT) = 38 };

struct Start { u64 size; uint32_t kind; int32_t operation; u64 internal, external; };
struct CallRecord { Start is; u64 ancestor, start, end, thread; };
struct CallWithArguments { CallRecord call; rocprofiler_hip_api_args_t args; rocprofiler_hip_api_retval_t result; };
struct Copy { u64 to_agent, from_agent, bytes, to, from; };
struct CopyRecord { Start is; u64 thread, start, end; Copy copy; };
struct CopyData { u64 size, start, end; Copy copy; };
struct KernelData { u64 size, start, end; rocprofiler_kernel_dispatch_info_t info; };
struct AllocationData { u64 size, start, end, agent, address, bytes; };
struct HandleData { u64 size, id, address; };
struct RetirementRecord { u64 size, kind, time, id; };
struct GraphRecord { Start is; u64 ancestor, thread, start, end, agent, queue, graph, kernels; };
struct EventData { u64 size, start, end, agent, queue, event, source_queue; };
struct EventRecord { Start is; u64 thread, start, end, agent, queue, event, source_queue; };

using OnArgument = int (*)(int kind, int operation, uint32_t place, const void *address, int stars,
                           const char *type, const char *name, const char *value, int followed, void *);
using OnKeptArgument = int (*)(int kind, int operation, uint32_t place, const void *address, int stars,
                               const char *type, const char *name, const char *value, void *);

extern "C" {
Status rocprofiler_create_context(Context *);
Status rocprofiler_start_context(Context);
Status rocprofiler_stop_context(Context);
Status rocprofiler_context_is_valid(Context, int *);
Status rocprofiler_context_is_active(Context, int *);
Status rocprofiler_get_timestamp(u64 *);
Status rocprofiler_get_thread_id(u64 *);
Status rocprofiler_get_version(uint32_t *, uint32_t *, uint32_t *);
const char *rocprofiler_get_status_name(Status);
const char *rocprofiler_get_status_string(Status);
Status rocprofiler_iterate_callback_tracing_kinds(int (*)(int, void *), void *);
Status rocprofiler_iterate_buffer_tracing_kinds(int (*)(int, void *), void *);
Status rocprofiler_iterate_callback_tracing_kind_operations(int, int (*)(int, int, void *), void *);
Status rocprofiler_iterate_buffer_tracing_kind_operations(int, int (*)(int, int, void *), void *);
Status rocprofiler_query_callback_tracing_kind_name(int, const char **, u64 *);
Status rocprofiler_query_buffer_tracing_kind_name(int, const char **, u64 *);
Status rocprofiler_query_callback_tracing_kind_operation_name(int, int, const char **, u64 *);
Status rocprofiler_query_buffer_tracing_kind_operation_name(int, int, const char **, u64 *);
Status rocprofiler_iterate_callback_tracing_kind_operation_args(Record, OnArgument, int, void *);
Status rocprofiler_iterate_buffer_tracing_record_args(Header, OnKeptArgument, void *);
Status rocprofiler_configure_callback_dispatch_counting_service(Context, void *, void *, void *, void *);
Status rocprofiler_configure_pc_sampling_service(Context, u64, int, int, u64, Buffer, int);
Status rocprofiler_iterate_agent_supported_counters(u64, void *, void *);
Status rocprofiler_configure_dispatch_thread_trace_service(Context, u64, void *, size_t, void *, void *, void *);
}

// One client of a file. The library's file name, `libNAME.so`, says which one runs.
struct Client {
    const char *name;
    // It forces its configuration as it is loaded. Otherwise it waits to be found.
    bool forces;
    void (*initialize)();
    void (*finalize)();
};

static const Client &chosen_client();

// It is never destroyed, because the last callbacks come after the program's exit handlers.
static struct State {
    std::recursive_mutex mutex;
    std::map<u64, rocprofiler_agent_v0_t> agents;
    std::map<u64, const char *> kernel_names;
    Context context;
    Buffer buffer;
    rocprofiler_client_id_t *id;
    rocprofiler_client_finalize_t finalize_now;
} &state = *new State();

using Lock = std::lock_guard<std::recursive_mutex>;

template <class... Numbers> static void print(const std::string &what, Numbers... numbers) {
    std::string line = chosen_client().name + ("." + what);
    ((line += " " + std::to_string(u64(numbers))), ...);
    dprintf(1, "%s\n", line.c_str());
}

// Every struct begins with its size.
template <class T> static T &as(void *payload) {
    EXPECT(*(u64 *)payload == sizeof(T));
    return *(T *)payload;
}

static u64 this_thread() {
    u64 thread;
    OK(rocprofiler_get_thread_id(&thread));
    return thread;
}

static void list_agents() {
    auto keep = [](rocprofiler_agent_version_t, const void **agents, size_t count, void *) {
        for (size_t index = 0; index < count; index++) {
            auto &agent = as<rocprofiler_agent_v0_t>((void *)agents[index]);
            state.agents[agent.id.handle] = agent;
        }
        return ROCPROFILER_STATUS_SUCCESS;
    };
    OK(rocprofiler_query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, keep, sizeof(rocprofiler_agent_v0_t), nullptr));
}

static void take_callbacks(Context context, int kind, rocprofiler_callback_tracing_cb_t callback,
                           std::vector<int> operations = {}) {
    OK(rocprofiler_configure_callback_tracing_service(context, rocprofiler_callback_tracing_kind_t(kind),
                                                      operations.data(), operations.size(), callback, nullptr));
}

// Gives the context a small buffer, whose records go to the function one by one.
template <void (*on_record)(Header &)> static void take_records(std::vector<int> kinds) {
    const size_t bytes = 4096;
    auto on_batch = [](Context context, Buffer buffer, Header **headers, size_t count, void *, u64 dropped) {
        Lock lock(state.mutex);
        EXPECT(context.handle == state.context.handle && buffer.handle == state.buffer.handle);
        EXPECT(count > 0 && dropped == 0);
        size_t total = 0;
        for (size_t index = 0; index < count; index++) {
            EXPECT(headers[index]->category == ROCPROFILER_BUFFER_CATEGORY_TRACING);
            EXPECT(headers[index]->kind == ((Start *)headers[index]->payload)->kind);
            total += ((Start *)headers[index]->payload)->size;
            on_record(*headers[index]);
        }
        EXPECT(total <= bytes);
    };
    OK(rocprofiler_create_buffer(state.context, bytes, bytes / 2, ROCPROFILER_BUFFER_POLICY_LOSSLESS, on_batch, nullptr, &state.buffer));
    for (int kind : kinds)
        OK(rocprofiler_configure_buffer_tracing_service(state.context, rocprofiler_buffer_tracing_kind_t(kind), nullptr, 0, state.buffer));
}

// The function gives each external id.
template <u64 (*answer)(int kind, u64 thread)> static void take_requests(std::vector<RequestKind> kinds) {
    auto on_request = [](u64 thread, Context, RequestKind kind, int, u64, Word *id, void *) {
        return id->value = answer(kind, thread), 0;
    };
    OK(rocprofiler_configure_external_correlation_id_request_service(state.context, kinds.data(), kinds.size(), on_request, nullptr));
}

// A context of its own keeps the kernels' names, as the pointers that it was given.
static void learn_kernel_names() {
    Context context = {};
    OK(rocprofiler_create_context(&context));
    auto on_kernel = [](Record record, Word *, void *) {
        auto &kernel = as<KernelSymbol>(record.payload);
        Lock lock(state.mutex);
        if (record.phase == PHASE(LOAD)) state.kernel_names[kernel.kernel_id] = kernel.kernel_name;
    };
    take_callbacks(context, CALLBACK(CODE_OBJECT), on_kernel, {ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER});
    OK(rocprofiler_start_context(context));
}

static void print_kernel(const rocprofiler_kernel_dispatch_info_t &info, u64 start, u64 end, u64 internal, u64 external) {
    Lock lock(state.mutex);
    EXPECT(info.size == sizeof info && state.kernel_names.count(info.kernel_id) && state.agents.count(info.agent_id.handle));
    print(std::string("kernel.") + state.kernel_names[info.kernel_id], info.grid_size.x, info.workgroup_size.x, start, end,
          state.agents[info.agent_id.handle].logical_node_type_id, internal, external);
}

static void print_kernel(Header &header) {
    auto &kernel = as<KernelRecord>(header.payload);
    EXPECT(kernel.operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE);
    print_kernel(kernel.dispatch_info, kernel.start_timestamp, kernel.end_timestamp, kernel.correlation_id.internal,
                 kernel.correlation_id.external.value);
}

[[maybe_unused]] static void print_copy(int direction, const Copy &copy, u64 start, u64 end) {
    Lock lock(state.mutex);
    print("copy", direction, copy.bytes, copy.to, state.agents.at(copy.to_agent).type, state.agents.at(copy.from_agent).type, start, end);
}

static void print_copy(Header &header) {
    auto &record = as<CopyRecord>(header.payload);
    print_copy(record.is.operation, record.copy, record.start, record.end);
}

static rocprofiler_tool_configure_result_t *configure(uint32_t version, const char *, uint32_t priority, rocprofiler_client_id_t *id) {
    EXPECT(version / 10000 == 1 && id->size == sizeof *id && !state.id);
    id->name = chosen_client().name;
    state.id = id;
    print("priority", priority);
    auto initialize = [](rocprofiler_client_finalize_t finalize_now, void *) {
        int status;
        OK(rocprofiler_is_initialized(&status));
        EXPECT(status == -1);
        state.finalize_now = finalize_now;
        list_agents();
        learn_kernel_names();
        OK(rocprofiler_create_context(&state.context));
        chosen_client().initialize();
        return 0;
    };
    auto finalize = [](void *) {
        if (chosen_client().finalize) chosen_client().finalize();
        print("finalized", getpid());
    };
    static rocprofiler_tool_configure_result_t hooks = {sizeof hooks, initialize, finalize, nullptr};
    return &hooks;
}

extern "C" rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t version, const char *text, uint32_t priority,
                                                                      rocprofiler_client_id_t *id) {
    return chosen_client().forces ? nullptr : configure(version, text, priority, id);
}

template <size_t count> static const Client &choose(const Client (&clients)[count]) {
    Dl_info library;
    EXPECT(dladdr((void *)configure, &library));
    for (const Client &client : clients)
        if (strstr(library.dli_fname, ("/lib" + std::string(client.name) + ".so").c_str())) return client;
    EXPECT(!"the library has a client's name");
    abort();
}

// A file ends with this, which lists its clients.
#define CLIENTS(...) \
    static const Client &chosen_client() { \
        static constexpr Client clients[] = {__VA_ARGS__}; \
        static const Client &chosen = choose(clients); \
        return chosen; \
    } \
    static const bool is_forced = chosen_client().forces && (OK(rocprofiler_force_configure(configure)), true);
