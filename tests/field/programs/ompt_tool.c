// A user's OMPT tool, which prints each offload event and each parallel region of the main thread.
// With TOOL_MODE=older it has the callbacks of OpenMP 5.0, and with TOOL_MODE=declines it registers
// its callbacks and then declines to run.

#include <assert.h>
#include <omp-tools.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local uint64_t open_construct;

static void on_parallel(ompt_data_t* task, const ompt_frame_t* frame, ompt_data_t* region,
                        unsigned threads, int flags, const void* code) {
    if (threads == 2) {
        puts("tool: parallel");
    }
}

static void on_target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                          ompt_data_t* task, ompt_data_t* target_task, ompt_data_t* target,
                          const void* code) {
    static uint64_t last_id = 100;
    if (endpoint == ompt_scope_begin) {
        target->value = ++last_id;
    }
    printf("tool: target %d at %d on %d is %lu\n", kind, endpoint, device, target->value);
}

static void on_data_emi(ompt_scope_endpoint_t endpoint, ompt_data_t* target_task, ompt_data_t* target,
                        ompt_id_t* id, ompt_target_data_op_t kind, void* from, int from_device, void* to,
                        int to_device, size_t bytes, const void* code) {
    static uint64_t last_id = 200;
    if (endpoint == ompt_scope_begin) {
        *id = ++last_id;
    }
    printf("tool: data %d at %d from %d to %d, %zu bytes, is %lu in %lu\n", kind, endpoint, from_device,
           to_device, bytes, *id, target->value);
}

static void on_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t* target, ompt_id_t* id,
                          unsigned teams) {
    printf("tool: submit at %d, %u teams, in %lu\n", endpoint, teams, target->value);
}

// The older callbacks' ids are not ours to choose, so we check them instead of printing them.
static void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device, ompt_data_t* task,
                      ompt_id_t id, const void* code) {
    assert(endpoint == ompt_scope_begin || id == open_construct);
    open_construct = endpoint == ompt_scope_begin ? id : 0;
    printf("tool: target %d at %d on %d\n", kind, endpoint, device);
}

static void on_data(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t kind, void* from,
                    int from_device, void* to, int to_device, size_t bytes, const void* code) {
    assert(target == open_construct && id != 0 && id != target);
    printf("tool: data %d from %d to %d, %zu bytes\n", kind, from_device, to_device, bytes);
}

static void on_submit(ompt_id_t target, ompt_id_t id, unsigned teams) {
    assert(target == open_construct && target != 0 && id != target);
    printf("tool: submit %u teams\n", teams);
}

static int is_mode(const char* mode) {
    return getenv("TOOL_MODE") && strcmp(getenv("TOOL_MODE"), mode) == 0;
}

static int initialize(ompt_function_lookup_t lookup, int initial_device, ompt_data_t* data) {
    ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
    printf("tool: initialize with %lu\n", data->value);
    set(ompt_callback_parallel_begin, (ompt_callback_t)on_parallel);
    if (is_mode("older")) {
        printf("tool: set gives %d\n", set(ompt_callback_target, (ompt_callback_t)on_target));
        set(ompt_callback_target_data_op, (ompt_callback_t)on_data);
        set(ompt_callback_target_submit, (ompt_callback_t)on_submit);
    } else {
        printf("tool: set gives %d\n", set(ompt_callback_target_emi, (ompt_callback_t)on_target_emi));
        set(ompt_callback_target_data_op_emi, (ompt_callback_t)on_data_emi);
        set(ompt_callback_target_submit_emi, (ompt_callback_t)on_submit_emi);
    }
    return !is_mode("declines");
}

static void finalize(ompt_data_t* data) {
    printf("tool: finalize with %lu\n", data->value);
}

ompt_start_tool_result_t* ompt_start_tool(unsigned version, const char* runtime) {
    static ompt_start_tool_result_t tool = {initialize, finalize, {.value = 42}};
    puts("tool: start");
    return &tool;
}
