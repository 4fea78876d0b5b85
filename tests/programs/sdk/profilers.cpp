// The calls that each real profiler makes, in its order. No package has these profilers.
#include "client.h"

namespace {

// PyTorch's. It lists every name, picks arguments by their C names, and pushes each launch's stream as
// the external id from the launch's own callback.
namespace kineto {

struct Picked {
    u64 stream, bytes, blocks;
};

int pick(int, int, uint32_t, const void *address, int, const char *, const char *name, const char *, int, void *into) {
    auto &picked = *(Picked *)into;
    if (!strcmp(name, "stream")) picked.stream = *(const u64 *)address;
    if (!strcmp(name, "sizeBytes") || !strcmp(name, "size")) picked.bytes = *(const size_t *)address;
    if (!strcmp(name, "numBlocks")) picked.blocks = ((const rocprofiler_dim3_t *)address)->x;
    return 0;
}

std::vector<std::vector<const char *>> &names = *new std::vector<std::vector<const char *>>;

// It indexes vectors by the numbers, so they have to rise from 0 with no gap.
void list_names() {
    static auto on_operation = [](int kind, int operation, void *) {
        const char *name;
        OK(rocprofiler_query_callback_tracing_kind_operation_name(kind, operation, &name, nullptr));
        EXPECT(size_t(operation) == names[kind].size());
        return names[kind].push_back(name), 0;
    };
    auto on_kind = [](int kind, void *) {
        const char *name;
        u64 length;
        OK(rocprofiler_query_callback_tracing_kind_name(kind, &name, &length));
        EXPECT(size_t(kind) == names.size() && length == strlen(name));
        names.emplace_back();
        OK(rocprofiler_iterate_callback_tracing_kind_operations(kind, on_operation, nullptr));
        return 0;
    };
    OK(rocprofiler_iterate_callback_tracing_kinds(on_kind, nullptr));
    const char *name;
    OK(rocprofiler_query_buffer_tracing_kind_operation_name(BUFFER(MEMORY_COPY), ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE, &name, nullptr));
    EXPECT(!strcmp(name, "MEMORY_COPY_HOST_TO_DEVICE"));
}

void on_call(Record record, Word *, void *) {
    EXPECT(as<HipData>(record.payload).size && record.operation != HIP(hipGetLastError));
    Picked picked = {};
    OK(rocprofiler_iterate_callback_tracing_kind_operation_args(record, pick, 1, &picked));
    bool pushes = record.operation == HIP(hipLaunchKernel) && picked.stream;
    if (record.phase == PHASE(ENTER)) {
        if (pushes) OK(rocprofiler_push_external_correlation_id(record.context_id, record.thread_id, {picked.stream}));
        return;
    }
    print(std::string("call.") + names[record.kind][record.operation], record.correlation_id.internal, picked.stream, picked.bytes, picked.blocks);
    Word popped;
    if (pushes) OK(rocprofiler_pop_external_correlation_id(record.context_id, record.thread_id, &popped));
    EXPECT(!pushes || popped.value == picked.stream);
}

void on_record(Header &header) {
    header.kind == BUFFER(KERNEL_DISPATCH) ? print_kernel(header) : print_copy(header);
}

void initialize() {
    list_names();
    std::vector<int> calls;
    auto &functions = names[CALLBACK(HIP_RUNTIME_API)];
    for (size_t number = 0; number < functions.size(); number++)
        if (strcmp(functions[number], "hipGetLastError")) calls.push_back(number);
    take_callbacks(state.context, CALLBACK(HIP_RUNTIME_API), on_call, calls);
    take_records<on_record>({BUFFER(KERNEL_DISPATCH), BUFFER(MEMORY_COPY)});
    int is_valid;
    OK(rocprofiler_context_is_valid(state.context, &is_valid));
    EXPECT(is_valid);
    OK(rocprofiler_stop_context(state.context));
}

} // namespace kineto

// TAU takes callbacks of nearly every kind. As XLA does, it learns a kernel's stream from the callback
// around its launch, which it reads on the same thread when it is asked for the kernel's external id.
namespace tau {

thread_local u64 stream;
std::atomic<u64> enters[ROCPROFILER_CALLBACK_TRACING_LAST], exits[ROCPROFILER_CALLBACK_TRACING_LAST];

u64 answer(int, u64 thread) {
    EXPECT(thread == this_thread());
    return stream;
}

void on_call(Record record, Word *word, void *) {
    EXPECT(record.thread_id == this_thread());
    if (record.phase == PHASE(ENTER)) return enters[record.kind]++, (void)(word->value = ~record.correlation_id.internal);
    EXPECT(word->value == ~record.correlation_id.internal);
    exits[record.kind]++;
    if (record.kind == CALLBACK(MARKER_CORE_API) && record.operation == ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA) {
        auto &marker = as<rocprofiler_callback_tracing_marker_api_data_t>(record.payload);
        print(std::string("range.") + marker.args.roctxRangePushA.message, marker.retval.int32_t_retval);
    }
    if (record.kind == CALLBACK(HIP_RUNTIME_API) && record.operation == HIP(hipMalloc)) {
        auto &call = as<HipData>(record.payload);
        print("malloc", call.args.hipMalloc.size, u64(*call.args.hipMalloc.ptr), call.retval.hipError_t_retval);
    }
    if (record.kind == CALLBACK(RCCL_API)) {
        const char *name;
        OK(rocprofiler_query_callback_tracing_kind_operation_name(record.kind, record.operation, &name, nullptr));
        print(std::string("rccl.") + name, *(u64 *)record.payload);
    }
}

void on_stream(Record record, Word *word, void *) {
    auto &data = as<HandleData>(record.payload);
    if (record.operation != ROCPROFILER_HIP_STREAM_SET) return print("stream", record.operation, data.id, data.address);
    if (record.phase == PHASE(ENTER)) word->value = stream;
    stream = record.phase == PHASE(ENTER) ? data.id : word->value;
}

void on_kernel(Record record, Word *word, void *) {
    auto &data = as<KernelData>(record.payload);
    if (record.operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE) {
        EXPECT(record.phase == PHASE(NONE) && word->value == data.info.dispatch_id);
        return print_kernel(data.info, data.start, data.end, record.correlation_id.internal, record.correlation_id.external.value);
    }
    EXPECT(record.thread_id == this_thread() && record.correlation_id.external.value == stream);
    (record.phase == PHASE(ENTER) ? enters : exits)[record.kind]++;
    EXPECT(word->value == (record.phase == PHASE(ENTER) ? 0 : data.info.dispatch_id));
    word->value = data.info.dispatch_id;
}

void initialize() {
    EXPECT(!state.agents.empty());
    for (auto &[handle, agent] : state.agents)
        if (agent.type == ROCPROFILER_AGENT_TYPE_GPU)
            print(std::string("gpu.") + agent.name, agent.node_id, agent.logical_node_type_id, agent.cu_count, agent.wave_front_size,
                  agent.runtime_visibility.hsa, agent.runtime_visibility.hip, agent.mem_banks_count ? agent.mem_banks[0].size_in_bytes : 0);
    for (int kind : {1, 2, 3, 4, 5, 7, 8, 14}) take_callbacks(state.context, kind, on_call);
    take_callbacks(state.context, CALLBACK(HIP_STREAM), on_stream);
    take_callbacks(state.context, CALLBACK(KERNEL_DISPATCH), on_kernel);
    take_requests<answer>({REQUEST(KERNEL_DISPATCH)});
    OK(rocprofiler_start_context(state.context));
}

void finalize() {
    for (int kind : {1, 2, 5, 7, 12}) print("pairs", kind, enters[kind].load(), exits[kind].load());
}

} // namespace tau

// HPCToolkit allocates for each request, and frees that when its record comes. It keeps its sampler off
// the threads that it is told of.
namespace hpctoolkit {

std::map<u64, int> &unreturned = *new std::map<u64, int>;
u64 last_answer, threads_before, threads_after;

u64 answer(int kind, u64 thread) {
    EXPECT(thread == this_thread());
    Lock lock(state.mutex);
    unreturned[++last_answer] = kind;
    return last_answer;
}

void on_record(Header &header) {
    auto &start = *(Start *)header.payload;
    if (header.kind == BUFFER(MARKER_CORE_API)) return print("marker", start.operation, as<CallRecord>(header.payload).start);
    // The kinds of records and of requests have the same numbers here.
    EXPECT(unreturned.count(start.external) && unreturned[start.external] == int(header.kind));
    unreturned.erase(start.external);
    if (header.kind == BUFFER(KERNEL_DISPATCH)) print_kernel(header);
    if (header.kind == BUFFER(MEMORY_COPY)) print_copy(header);
    if (header.kind == BUFFER(HIP_RUNTIME_API)) {
        auto &call = as<CallRecord>(header.payload);
        print("call", start.operation, start.internal, call.start, call.end, call.thread);
    }
}

void initialize() {
    OK(rocprofiler_at_internal_thread_create([](rocprofiler_runtime_library_t, void *) { threads_before++; },
                                             [](rocprofiler_runtime_library_t, void *) { EXPECT(++threads_after == threads_before); },
                                             ROCPROFILER_LIBRARY | ROCPROFILER_HSA_LIBRARY, nullptr));
    take_records<on_record>({BUFFER(HIP_RUNTIME_API), BUFFER(MARKER_CORE_API), BUFFER(MEMORY_COPY), BUFFER(KERNEL_DISPATCH), BUFFER(SCRATCH_MEMORY)});
    take_requests<answer>({REQUEST(HIP_RUNTIME_API), REQUEST(MEMORY_COPY), REQUEST(KERNEL_DISPATCH), REQUEST(SCRATCH_MEMORY)});
    rocprofiler_callback_thread_t thread = {};
    OK(rocprofiler_create_callback_thread(&thread));
    OK(rocprofiler_assign_callback_thread(state.buffer, thread));
    OK(rocprofiler_start_context(state.context));
}

void finalize() {
    OK(rocprofiler_flush_buffer(state.buffer));
    OK(rocprofiler_destroy_buffer(state.buffer));
    print("unreturned", unreturned.size());
    print("threads", threads_after);
}

} // namespace hpctoolkit

// Caliper keeps a snapshot for each correlation id until that retires, and follows allocations.
namespace caliper {

std::set<u64> &retired = *new std::set<u64>, &of_kernels = *new std::set<u64>;

u64 answer(int, u64) { return 7; }

void on_allocation(Record record, Word *, void *) {
    auto &data = as<AllocationData>(record.payload);
    Lock lock(state.mutex);
    if (record.phase == PHASE(EXIT)) print("allocation", record.operation, data.address, data.bytes, state.agents.at(data.agent).type);
}

void on_record(Header &header) {
    if (header.kind == BUFFER(CORRELATION_ID_RETIREMENT)) return EXPECT(retired.insert(as<RetirementRecord>(header.payload).id).second);
    EXPECT(!retired.count(((Start *)header.payload)->internal));
    if (header.kind == BUFFER(MEMORY_COPY)) return print_copy(header);
    of_kernels.insert(((Start *)header.payload)->internal);
    print_kernel(header);
}

void initialize() {
    take_callbacks(state.context, CALLBACK(HIP_RUNTIME_API), [](Record, Word *, void *) {});
    take_callbacks(state.context, CALLBACK(MEMORY_ALLOCATION), on_allocation);
    take_records<on_record>({BUFFER(MEMORY_COPY), BUFFER(KERNEL_DISPATCH), BUFFER(CORRELATION_ID_RETIREMENT)});
    take_requests<answer>({REQUEST(MEMORY_COPY), REQUEST(KERNEL_DISPATCH)});
    OK(rocprofiler_start_context(state.context));
}

void finalize() {
    for (u64 id : retired) of_kernels.erase(id);
    print("unretired", of_kernels.size());
}

} // namespace caliper

// Tracy has only callbacks, and insists on the service for counters.
namespace tracy {

void on_work(Record record, Word *, void *) {
    if (record.kind == CALLBACK(MEMORY_COPY) && record.phase == PHASE(EXIT)) {
        auto &data = as<CopyData>(record.payload);
        print_copy(record.operation, data.copy, data.start, data.end);
    }
    if (record.kind == CALLBACK(KERNEL_DISPATCH) && record.operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE) {
        auto &data = as<KernelData>(record.payload);
        u64 now;
        OK(rocprofiler_get_timestamp(&now));
        EXPECT(data.end <= now + 1000000);
        print_kernel(data.info, data.start, data.end, record.correlation_id.internal, 0);
    }
}

void initialize() {
    take_callbacks(state.context, CALLBACK(KERNEL_DISPATCH), on_work);
    take_callbacks(state.context, CALLBACK(MEMORY_COPY), on_work);
    OK(rocprofiler_configure_callback_dispatch_counting_service(state.context, (void *)on_work, nullptr, (void *)on_work, nullptr));
    OK(rocprofiler_start_context(state.context));
}

} // namespace tracy

// RPD takes HIP's calls as records with their arguments.
namespace rpd {

void on_record(Header &header) {
    if (header.kind == BUFFER(KERNEL_DISPATCH)) return print_kernel(header);
    auto &record = as<CallWithArguments>(header.payload);
    const char *name;
    OK(rocprofiler_query_buffer_tracing_kind_operation_name(header.kind, record.call.is.operation, &name, nullptr));
    std::string line = std::string("rpd.call: ") + name;
    auto append = [](int, int, uint32_t, const void *, int, const char *type, const char *name, const char *value, void *line) {
        return *(std::string *)line += std::string(", ") + type + " " + name + "=" + value, 0;
    };
    OK(rocprofiler_iterate_buffer_tracing_record_args(header, append, &line));
    dprintf(1, "%s -> %d\n", line.c_str(), record.result.hipError_t_retval);
}

void initialize() {
    take_records<on_record>({BUFFER(HIP_RUNTIME_API_EXT), BUFFER(KERNEL_DISPATCH)});
    OK(rocprofiler_start_context(state.context));
}

} // namespace rpd

// The Proton that is built for SDK 1.3 numbers a graph's nodes by counting the requests in its launch.
// This client also takes the events of that release.
namespace graphs {

thread_local u64 next_node;

u64 answer(int, u64) { return next_node ? next_node++ : 0; }

void on_graph(Record record, Word *, void *) {
    auto &graph = as<HandleData>(record.payload);
    print("graph", record.operation, record.phase, graph.id);
    next_node = record.phase == PHASE(ENTER) ? 100 * graph.id + 1 : 0;
}

void on_event(Record record, Word *, void *) {
    print("event_callback", record.operation, as<EventData>(record.payload).event);
}

void on_record(Header &header) {
    if (header.kind == BUFFER(KERNEL_DISPATCH)) return print_kernel(header);
    if (header.kind == BUFFER(HIP_GRAPH)) {
        auto &launch = as<GraphRecord>(header.payload);
        return print("launch", launch.graph, launch.kernels, launch.is.internal);
    }
    auto &event = as<EventRecord>(header.payload);
    print("event", event.is.operation, event.event);
}

void initialize() {
    take_callbacks(state.context, CALLBACK(HIP_GRAPH), on_graph);
    take_callbacks(state.context, CALLBACK(HIP_EVENT), on_event);
    take_records<on_record>({BUFFER(KERNEL_DISPATCH), BUFFER(HIP_GRAPH), BUFFER(HIP_EVENT)});
    take_requests<answer>({REQUEST(KERNEL_DISPATCH)});
    OK(rocprofiler_start_context(state.context));
}

} // namespace graphs

} // namespace

// The exported name may stand for another copy's function.
static decltype(configure) own_entry __attribute__((alias("rocprofiler_configure")));

// Only Kineto waits to be started. Of several copies of this library the program finds the first.
extern "C" void profiler_start() {
    if (strcmp(chosen_client().name, "kineto")) return;
    int status;
    OK(rocprofiler_is_initialized(&status));
    if (status == 0) OK(rocprofiler_force_configure(own_entry));
    OK(rocprofiler_start_context(state.context));
}

extern "C" void profiler_stop() {
    if (strcmp(chosen_client().name, "kineto")) return;
    OK(rocprofiler_flush_buffer(state.buffer));
    OK(rocprofiler_stop_context(state.context));
    print("stopped", 1);
}

CLIENTS({"kineto", false, kineto::initialize, [] { OK(rocprofiler_stop_context(state.context)); }},
        {"tau", true, tau::initialize, tau::finalize},
        {"hpctoolkit", true, hpctoolkit::initialize, hpctoolkit::finalize},
        {"caliper", false, caliper::initialize, caliper::finalize},
        {"tracy", false, tracy::initialize},
        {"rpd", false, rpd::initialize},
        {"graphs", false, graphs::initialize})
