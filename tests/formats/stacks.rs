//! Call stacks in the exports. Each has the names with it, so it needs no binary.

use rocscope_tests::scenarios::{SITES_SOURCE, sites};
use rocscope_tests::site_line;

use crate::readers::Reader::{DuckDb, Perfetto, Sqlite};
use crate::readers::check;

#[test]
fn each_format_has_the_stacks_of_kernels_calls_copies_and_allocations() {
    let outcome = sites().flags("--stacks -f pftrace rocpd parquet folded -o all").succeed();
    let file = |ending| outcome.sandbox.path(format!("rocscope-out/all_results.{ending}"));
    let [layer, forward, main, direct, late, leak, copy] =
        ["layer", "forward", "main", "direct", "after the gap", "leak", "copy"]
            .map(|name| site_line(SITES_SOURCE, name));

    let site = "join frames using (process, stack_id) where is_site = 1";
    DuckDb.check(
        &file("parquet"),
        vec![
            check!(
                format!(
                    "select line, count(*) from kernels {site} and name like 'scale%' group by 1"
                ),
                [layer, 3],
                [direct, 1],
                [late, 1]
            ),
            check!(
                format!("select function, line from calls {site} and name = 'hipMalloc'"),
                ["main", leak]
            ),
            check!(format!("select distinct line from copies {site}"), [copy]),
            check!(format!("select line from allocations {site} and bytes = 3 << 20"), [leak]),
            check!(
                "select distinct is_inlined, owner from frames where function = 'net::layer'",
                [1, "program"]
            ),
        ],
    );

    Sqlite.check(&file("db"), crate::readers::with_own_tables(vec![
        check!("select json_extract(call_stack, '$.line'), count(*) from kernels where name like 'scale%' group by 1",
            [layer, 3], [direct, 1], [late, 1]),
        check!("select json_extract(call_stack, '$.line') from regions where name = 'hipMalloc'", [leak]),
        check!("select distinct function, line from kernels
            join rocscope_frames on call_stack_id = json_extract(call_stack, '$.id')
            where name like 'scale%' and owner = 'program'",
            ["net::layer", layer], ["net::forward", forward], ["main", main], ["main", direct], ["main", late]),
    ]));

    let count = |name: &str, key: &str, pattern: String| {
        format!(
            "select count(*) from slice where name glob '{name}*'
                and extract_arg(arg_set_id, 'debug.{key}') glob '{pattern}'"
        )
    };
    Perfetto.check(
        &file("pftrace"),
        vec![
            check!(count("scale", "site", format!("net::layer (*sites.hip:{layer})")), [3]),
            check!(
                count("scale", "stack", format!("*net::forward (*:{forward})?main (*:{main})*")),
                [3]
            ),
            check!(count("hipMalloc", "site", format!("main (*sites.hip:{leak})")), [1]),
        ],
    );

    let folded = std::fs::read_to_string(file("folded")).unwrap();
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let lines = Vec::from_iter(lines.map(|(stack, ns)| (stack, ns.parse::<u64>().unwrap())));
    let callers = format!(
        ";main (sites.hip:{main});net::forward (sites.hip:{forward});net::layer (sites.hip:{layer});"
    );
    let in_layer = lines.iter().filter(|(stack, _)| stack.contains(&callers));
    let trace = outcome.trace();
    let mut scales = Vec::from_iter(trace.kernels().iter().filter(|it| it.name.contains("scale")));
    scales.sort_by_key(|kernel| kernel.start);
    assert_eq!(
        in_layer.map(|(_, ns)| *ns).collect::<Vec<u64>>(),
        [scales[..3].iter().map(|kernel| kernel.end - kernel.start).sum::<u64>()],
        "{folded}"
    );
    assert!(!folded.contains("[no stack]"), "{folded}");
}
