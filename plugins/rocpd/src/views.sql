-- The views that rocpd documents, with their columns in its order. Columns of our own come last.
-- AMD's reader refuses a database that has a view of any other name, or that lacks one of these.
-- A database holds one process, in which a process's and a thread's row ids are their Linux ids.

CREATE VIEW processes AS
SELECT nid, machine_id, system_name, hostname, node.release AS system_release, version AS system_version,
    process.guid, ppid, pid, init, start, process.end, fini, command
FROM rocpd_info_process process JOIN rocpd_info_node node ON node.id = nid;

CREATE VIEW threads AS
SELECT p.nid, machine_id, system_name, hostname, system_release, system_version, p.guid, p.ppid, p.pid,
    tid, thread.start, thread.end, name
FROM rocpd_info_thread thread JOIN processes p USING (pid);

CREATE VIEW code_objects AS
SELECT id, guid, nid, pid, agent_id AS agent_abs_index, uri, load_base, load_size, load_delta,
    storage_type AS storage_type_str,
    json_extract(extdata, '$.size') AS code_object_size,
    json_extract(extdata, '$.storage_type') AS storage_type,
    json_extract(extdata, '$.memory_base') AS memory_base,
    json_extract(extdata, '$.memory_size') AS memory_size
FROM rocpd_info_code_object WHERE agent_id NOT NULL;

CREATE VIEW kernel_symbols AS
SELECT id, guid, nid, pid, code_object_id, kernel_name, display_name, kernel_object, kernarg_segment_size,
    kernarg_segment_alignment, group_segment_size, private_segment_size, sgpr_count, arch_vgpr_count,
    accum_vgpr_count,
    json_extract(extdata, '$.size') AS kernel_symbol_size,
    id AS kernel_id,
    json_extract(extdata, '$.kernel_code_entry_byte_offset') AS kernel_code_entry_byte_offset,
    display_name AS formatted_kernel_name,
    json_extract(extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
    json_extract(extdata, '$.truncated_kernel_name') AS truncated_kernel_name,
    json_extract(extdata, '$.kernel_address.handle') AS kernel_address
FROM rocpd_info_kernel_symbol;

CREATE VIEW regions AS
SELECT it.id, it.guid, category.string AS category, name.string AS name, nid, pid, tid, start, it.end,
    it.end - start AS duration, event_id, stack_id, parent_stack_id, correlation_id AS corr_id,
    event.extdata, call_stack, line_info
FROM rocpd_region it
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_string category ON category.id = category_id
    JOIN rocpd_string name ON name.id = name_id;

CREATE VIEW samples AS
SELECT it.id, it.guid, category.string AS category, name.string AS name, nid, pid, tid, timestamp, event_id, stack_id,
    parent_stack_id, correlation_id AS corr_id, event.extdata, call_stack, line_info
FROM rocpd_sample it
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_string category ON category.id = category_id
    JOIN rocpd_track track ON track.id = track_id
    JOIN rocpd_string name ON name.id = name_id;

CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS "end", 0 AS duration,
    event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

CREATE VIEW region_args AS
SELECT region.id, region.guid, nid, pid, type, name, value
FROM rocpd_region region JOIN rocpd_arg USING (event_id);

CREATE VIEW events_args AS
SELECT event_id, category.string AS category, stack_id, parent_stack_id, correlation_id, position AS arg_position,
    type AS arg_type, name AS arg_name, value AS arg_value, call_stack, line_info, arg.extdata
FROM rocpd_arg arg
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_string category ON category.id = category_id;

CREATE VIEW stream_args AS
SELECT arg.id AS argument_id, event_id, position AS arg_position, type AS arg_type, value AS arg_value,
    stream.id AS stream_id, nid, pid, stream.name AS stream_name, stream.extdata
FROM rocpd_arg arg JOIN rocpd_info_stream stream ON stream.id = json_extract(arg.extdata, '$.stream_id')
WHERE arg.name = 'stream';

CREATE VIEW kernels AS
SELECT it.id, it.guid, tid, category.string AS category, region.string AS region, display_name AS name, it.nid, it.pid,
    absolute_index AS agent_abs_index, logical_index AS agent_log_index, type_index AS agent_type_index,
    agent.type AS agent_type, code_object_id, kernel_id, dispatch_id, stream_id, queue_id,
    graph_exec_id, graph_node_id, queue.name AS queue, stream.name AS stream, start, it.end, it.end - start AS duration,
    grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z,
    workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y, workgroup_size_z AS workgroup_z,
    it.group_segment_size AS lds_size, it.private_segment_size AS scratch_size,
    arch_vgpr_count AS vgpr_count, accum_vgpr_count, sgpr_count,
    symbol.group_segment_size AS static_lds_size, symbol.private_segment_size AS static_scratch_size,
    event_id, stack_id, parent_stack_id, correlation_id AS corr_id,
    json_extract(it.extdata, '$.range_id') AS range_id,
    json_extract(it.extdata, '$.graph_id') AS graph_id,
    json_extract(it.extdata, '$.graph_node') AS graph_node,
    json_extract(it.extdata, '$.graph_launch') AS graph_launch,
    json_extract(it.extdata, '$.timing') AS timing, call_stack
FROM rocpd_kernel_dispatch it
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_string category ON category.id = category_id
    JOIN rocpd_info_kernel_symbol symbol ON symbol.id = kernel_id
    JOIN rocpd_string region ON region.id = region_name_id
    JOIN rocpd_info_queue queue ON queue.id = queue_id
    JOIN rocpd_info_stream stream ON stream.id = stream_id
    LEFT JOIN rocpd_info_agent agent ON agent.id = agent_id;

CREATE VIEW memory_copies AS
SELECT it.id, it.guid, category.string AS category, it.nid, it.pid, tid, start, it.end, it.end - start AS duration,
    name.string AS name, region.string AS region_name, stream_id, queue_id, graph_exec_id, graph_node_id,
    stream.name AS stream_name, queue.name AS queue_name, size,
    dst.name AS dst_device, dst.absolute_index AS dst_agent_abs_index, dst.logical_index AS dst_agent_log_index,
    dst.type_index AS dst_agent_type_index, dst.type AS dst_agent_type, dst_address,
    src.name AS src_device, src.absolute_index AS src_agent_abs_index, src.logical_index AS src_agent_log_index,
    src.type_index AS src_agent_type_index, src.type AS src_agent_type, src_address,
    stack_id, parent_stack_id, correlation_id AS corr_id,
    json_extract(it.extdata, '$.range_id') AS range_id,
    json_extract(it.extdata, '$.graph_id') AS graph_id,
    json_extract(it.extdata, '$.graph_node') AS graph_node,
    json_extract(it.extdata, '$.graph_launch') AS graph_launch,
    json_extract(it.extdata, '$.timing') AS timing, call_stack
FROM rocpd_memory_copy it
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_string category ON category.id = category_id
    JOIN rocpd_string name ON name.id = name_id
    JOIN rocpd_string region ON region.id = region_name_id
    JOIN rocpd_info_stream stream ON stream.id = stream_id
    LEFT JOIN rocpd_info_queue queue ON queue.id = queue_id
    LEFT JOIN rocpd_info_agent dst ON dst.id = dst_agent_id
    LEFT JOIN rocpd_info_agent src ON src.id = src_agent_id;

CREATE VIEW hip_events AS
SELECT it.id, it.guid, category.string AS category, it.nid, it.pid, tid, start, it.end,
    it.end - start AS duration, name.string AS name, agent_id, absolute_index AS agent_abs_index,
    logical_index AS agent_log_index, type_index AS agent_type_index, agent.type AS agent_type,
    queue_id, queue.name AS queue_name, stream_id, stream.name AS stream_name, hip_event_handle,
    source_queue_id, event_id, stack_id, parent_stack_id, correlation_id AS corr_id,
    json_extract(it.extdata, '$.waits_for') AS waits_for,
    json_extract(it.extdata, '$.source_stream_id') AS source_stream_id,
    json_extract(it.extdata, '$.source_correlation_id') AS source_correlation_id, it.extdata
FROM rocpd_hip_event it
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_string category ON category.id = category_id
    JOIN rocpd_string name ON name.id = name_id
    JOIN rocpd_info_queue queue ON queue.id = queue_id
    JOIN rocpd_info_stream stream ON stream.id = stream_id
    LEFT JOIN rocpd_info_agent agent ON agent.id = agent_id
WHERE category.string = 'HIP_EVENT';

CREATE VIEW graph_launches AS
SELECT it.id, it.guid, it.nid, it.pid, tid, agent_id, absolute_index AS agent_abs_index,
    logical_index AS agent_log_index, type_index AS agent_type_index, agent.type AS agent_type,
    queue_id, queue.name AS queue, 'Graph Execution' AS name, start, it.end, it.end - start AS duration,
    graph_exec_id, kernel_dispatch_count, event_id, stack_id, parent_stack_id, correlation_id AS corr_id,
    json_extract(it.extdata, '$.stream_id') AS stream_id,
    json_extract(it.extdata, '$.graph_launch') AS graph_launch, it.extdata
FROM rocpd_graph_launch it
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_info_queue queue ON queue.id = queue_id
    LEFT JOIN rocpd_info_agent agent ON agent.id = agent_id;

CREATE VIEW memory_allocations AS
SELECT it.id, it.guid, category.string AS category, it.nid, it.pid, tid, start, it.end, it.end - start AS duration, it.type, level,
    agent.name AS agent_name, absolute_index AS agent_abs_index, logical_index AS agent_log_index,
    type_index AS agent_type_index, agent.type AS agent_type, address, size, queue_id,
    queue.name AS queue_name, stream_id, stream.name AS stream_name, stack_id, parent_stack_id,
    correlation_id AS corr_id, call_stack
FROM rocpd_memory_allocate it
    JOIN rocpd_event event ON event.id = event_id
    JOIN rocpd_string category ON category.id = category_id
    LEFT JOIN rocpd_info_agent agent ON agent.id = agent_id
    LEFT JOIN rocpd_info_queue queue ON queue.id = queue_id
    LEFT JOIN rocpd_info_stream stream ON stream.id = stream_id;

CREATE VIEW scratch_memory AS
SELECT id, it.guid, it.nid, it.pid, it.type AS operation, agent_name, agent_abs_index, agent_log_index,
    agent_type_index, agent_type, it.queue_id, it.tid, json_extract(extdata, '$.flags') AS alloc_flags,
    it.start, it.end, duration, it.size, it.address, corr_id AS correlation_id, stack_id, parent_stack_id,
    corr_id, category, '{}' AS event_extdata
FROM memory_allocations it JOIN rocpd_memory_allocate USING (id)
WHERE it.level = 'SCRATCH' ORDER BY it.start;

CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration,
    sum(duration) / count(*) / 1e3 AS average, 100.0 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM kernels GROUP BY name ORDER BY total_duration DESC;

-- The copies of a batch each have its whole span. In the sums, each gets a share that follows its size.
CREATE VIEW top AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration,
    sum(duration) / count(*) / 1e3 AS average, 100.0 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM (SELECT name, duration FROM kernels
    UNION ALL SELECT name, CASE timing WHEN 'shared'
            THEN 1.0 * duration * max(size, 1) / sum(max(size, 1)) OVER batch ELSE duration END
        FROM memory_copies it WINDOW batch AS (PARTITION BY stack_id, start, it.end)
    UNION ALL SELECT name, duration FROM regions)
GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW busy AS
WITH work (agent_id, agent_type, began, ended, took) AS (
    SELECT agent_abs_index, agent_type, start, kernels.end, duration FROM kernels
    UNION ALL SELECT dst_agent_abs_index, dst_agent_type, start, it.end, CASE timing WHEN 'shared'
            THEN 1.0 * duration * max(size, 1) / sum(max(size, 1)) OVER batch ELSE duration END
        FROM memory_copies it WINDOW batch AS (PARTITION BY stack_id, start, it.end)
), agents AS (
    SELECT agent_id, agent_type AS type, sum(took) AS GpuTime,
        max(max(ended)) OVER () - min(min(began)) OVER () AS WallTime
    FROM work GROUP BY agent_id
)
SELECT *, 1.0 * GpuTime / WallTime AS Busy FROM agents;

-- The rest are of hardware counters, which rocscope does not collect. They are here for queries to run.

CREATE VIEW pmc_info AS
SELECT id, guid, nid, pid, agent_id AS agent_abs_index, is_constant, is_derived, name, description, block,
    expression
FROM rocpd_info_pmc WHERE agent_id NOT NULL;

CREATE VIEW pmc_events AS
SELECT it.id, it.guid, pmc_id, it.event_id, category, k.name, k.nid, k.pid, k.dispatch_id, k.start, k.end,
    duration, pmc.name AS counter_name, value AS counter_value
FROM rocpd_pmc_event it
    JOIN rocpd_info_pmc pmc ON pmc.id = pmc_id
    JOIN rocpd_kernel_dispatch dispatch USING (event_id)
    JOIN kernels k ON k.id = dispatch.id;

CREATE VIEW counters_collection AS
SELECT min(it.id) AS id, it.guid, k.dispatch_id, k.kernel_id, it.event_id, corr_id AS correlation_id, stack_id,
    parent_stack_id, k.pid, k.tid, dispatch.agent_id, agent_abs_index, agent_log_index, agent_type_index,
    agent_type, k.queue_id, grid_size_x, grid_size_y, grid_size_z, grid_x * grid_y * grid_z AS grid_size,
    k.name AS kernel_name, region AS kernel_region, workgroup_size_x, workgroup_size_y, workgroup_size_z,
    workgroup_x * workgroup_y * workgroup_z AS workgroup_size, lds_size AS lds_block_size, scratch_size,
    vgpr_count, accum_vgpr_count, sgpr_count, pmc.name AS counter_name, symbol AS counter_symbol, component,
    description, block, expression, value_type, pmc_id AS counter_id, sum(value) AS value, k.start, k.end,
    is_constant, is_derived, duration, category, k.nid, it.extdata, code_object_id
FROM rocpd_pmc_event it
    JOIN rocpd_info_pmc pmc ON pmc.id = pmc_id
    JOIN rocpd_kernel_dispatch dispatch USING (event_id)
    JOIN kernels k ON k.id = dispatch.id
GROUP BY k.id, pmc_id;

CREATE VIEW spm_counters AS
SELECT it.id, it.guid, dispatch_id, kernel_id, it.event_id, correlation_id, stack_id, parent_stack_id, pid,
    tid, agent_id, agent_abs_index, agent_log_index, agent_type_index, agent_type, queue_id, grid_size_x,
    grid_size_y, grid_size_z, grid_size, kernel_name, kernel_region, workgroup_size_x, workgroup_size_y,
    workgroup_size_z, workgroup_size, lds_block_size, scratch_size, vgpr_count, accum_vgpr_count, sgpr_count,
    counter_name, counter_symbol, component, description, block, expression, value_type, counter_id, xcc,
    shader_engine, instance, it.value, timestamp, is_constant, is_derived, category, nid, it.extdata,
    code_object_id
FROM rocpd_pmc_event it
    JOIN rocpd_sample sample ON sample.id = sample_id
    JOIN counters_collection counter ON counter.event_id = it.event_id AND counter_id = pmc_id;
