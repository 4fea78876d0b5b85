//! What a selected event says and leads to, the steps, the flame graph, and a hung job.

use rocscope_plugin::prelude::*;
use rocscope_plugin::testing::Harness;
use rocscope_plugin::{Collective, CollectiveOp, OwnedRecord};
use rocscope_summary::Summary;
use rocscope_tests::browser::Browser;
use rocscope_tests::scenarios::SITES_SOURCE;
use rocscope_tests::{CommandExt, Sandbox, Scenario, eventually, program, site_line};

use super::{click, fact, page_of, press, rest, search, selection, show_row, value, view};
use crate::planted::{MS, planted};
use crate::sites::WITH_ALL_STACKS;

pub(super) fn check(browser: &mut Browser) {
    the_flame_graph_and_the_events_have_their_lines(browser);
    a_wait_leads_to_what_it_waited_for(browser);
    steps_have_a_strip_and_their_own_names(browser);
    a_graphs_launch_leads_to_its_nodes(browser);
    a_collective_shows_each_ranks_arrival(browser);
    a_hung_job_opens_with_what_it_was_stuck_in(browser);
}

fn the_flame_graph_and_the_events_have_their_lines(browser: &mut Browser) {
    browser.load(&page_of(&WITH_ALL_STACKS));
    let site = |function, name| format!("{function} (sites.hip:{})", site_line(SITES_SOURCE, name));
    let layer = site("net::layer", "layer");
    let of_layer = format!("stackTree().children.flatMap(function all(node) {{ return [node, ...node.children.flatMap(all)]; }})
        .filter((node) => node.name === 'scale' && pathTo(node).includes('{layer}')).reduce((sum, node) => sum + node.ns, 0)");
    let of_events = format!(
        "total(seriesNamed('kernel', 'scale', [0]).flatMap((it) => it.slices).filter((it) => it.facts.site === '{layer}'), (it) => it.inside)"
    );
    let ns: u64 = value(browser, &of_layer);
    assert!(ns > 0 && ns == value::<u64>(browser, &of_events), "{ns}");
    assert!(
        browser.texts(".flames button").iter().any(|frame| frame.starts_with("main (sites.hip:"))
    );
    let last_leaf = browser.texts(".flames button:last-child").remove(0);
    click(browser, ".flames button:last-child");
    assert_eq!(browser.evaluate("timeline.selected.label.text"), last_leaf.as_str());

    browser.evaluate("timeline.select(idleLaneOf(0).rows[0].slices.find((gap) => gap.facts.site?.startsWith('wait_for') && gap.inside > 5e7))");
    rest(browser);
    let ends = [site("wait_for_slow_kernel", "wait"), site("main", "after the gap")];
    assert_eq!(fact(browser, "Between"), ends.join(" → "));
    press(browser, &["e"]);
    assert_eq!(browser.texts("#selection b"), ["scale"]);
    assert_eq!(fact(browser, "Site"), ends[1]);
}

fn a_wait_leads_to_what_it_waited_for(browser: &mut Browser) {
    let scenario = Scenario::new(program("waits/streams.hip")).words("events");
    let times = "produce=200ms~10%,beside=20ms~10%,consume=50ms~10%,*=2us";
    browser.load(&page_of(&scenario.kernel_times(times).succeed()));
    let streams = ["produce", "beside", "consume"].map(|kernel| {
        show_row(browser, "#kernels", kernel);
        fact(browser, "Stream")
    });
    assert_eq!(streams, ["stream 3", "stream 2", "stream 1"]);
    assert_eq!(browser.evaluate("timeline.selected.lane.names[0]"), "stream 1");

    browser.evaluate("showEvent(seriesNamed('call', 'hipStreamSynchronize', [0])[0].slices.find((it) => it.end >= timeline.selected.end))");
    rest(browser);
    press(browser, &["c"]);
    assert_eq!(browser.texts("#selection b"), ["consume"]);

    browser.evaluate("showEvent(seriesNamed('call', 'hipStreamWaitEvent', [0])[0].slices.at(-1))");
    rest(browser);
    press(browser, &["e"]);
    assert_eq!(fact(browser, "Stream"), "stream 1");
    assert_eq!(fact(browser, "Waited for"), "produce");
}

fn steps_have_a_strip_and_their_own_names(browser: &mut Browser) {
    let traced = planted("training 0 0 1").kernel_times("work=200us~30%,*=2us").succeed();
    browser.load(&page_of(&traced));
    assert_eq!(search(browser, "step 47"), "1 match");
    press(browser, &["Enter"]);
    assert_eq!(browser.texts("#selection b"), ["step 47"]);
    show_row(browser, "#ranges", "step #");
    assert_eq!(browser.texts("#matches"), ["50 matches"]);

    let [left, top, width, _] = browser.find("#step-strip");
    browser.drag([left + width - 10.0, top + 30.0], [left + width - 10.0, top + 30.0], 0);
    assert!(selection(browser).to_lowercase().starts_with("step 49"), "{}", selection(browser));
    browser.evaluate("byId('step-strip').focus()");
    press(browser, &["ArrowLeft"]);
    assert!(selection(browser).to_lowercase().starts_with("step 48"), "{}", selection(browser));
    assert!(browser.texts("#details td.name").contains(&"step 48".to_owned()));
}

fn a_graphs_launch_leads_to_its_nodes(browser: &mut Browser) {
    browser.load(&page_of(&planted("stalling graphs").kernel_times("*=300us~40%").succeed()));
    show_row(browser, "#kernels", "brief");
    assert_eq!(fact(browser, "Graph"), "graph 1, node 2");
    press(browser, &["c"]);
    assert_eq!(browser.texts("#selection b"), ["hipGraphLaunch"]);
    assert!(fact(browser, "Launched").starts_with("workbrief"));
    show_row(browser, "#kernels", "graph 1");
    assert_eq!(browser.texts("#matches"), ["20 matches"]);

    let mut steps = browser.texts("#steps td.name").into_iter();
    show_row(browser, "#steps", &steps.find(|step| step.starts_with("Step 7 ")).unwrap());
    assert!(
        view(browser)[1] > 400e6 && selection(browser).contains(" 7 "),
        "{}",
        selection(browser)
    );
}

/// RCCL itself is only in the field tests, so these records are made up. Rank 1 is 20 ms late once.
fn a_collective_shows_each_ranks_arrival(browser: &mut Browser) {
    let sandbox = Sandbox::new();
    let page = sandbox.path("page.html");
    let harness = Harness::<Summary>::start(&[("html", page.to_str().unwrap())]).unwrap();
    let gpus = [harness.gpu("gfx942"), harness.gpu("gfx942")];
    harness.code_object("", &[], &["ncclDevKernel_Generic"]);
    for step in 0..5 {
        let (begin, end) = (30 * MS * (step + 1), 30 * MS * (step + 1) + 25 * MS);
        let starts = [begin, begin + if step == 3 { 20 * MS } else { 10_000 }];
        let record = |operation: Operation, rank: usize, start, end| {
            let record = OwnedRecord::new(operation).with_times(start, end);
            record.with_thread(rank as u32 + 1).with_correlation_id(2 * step + rank as u64 + 1)
        };
        for (rank, start) in starts.into_iter().enumerate() {
            let mut collective = Collective::default();
            collective.communicator = 7;
            collective.sequence = step + 1;
            collective.bytes = 4096;
            collective.rank = rank as u32;
            collective.ranks = 2;
            collective.launch_id = 2 * step + rank as u64 + 1;
            collective.last_launch_id = collective.launch_id;
            collective.kernels = 1;
            let call = record(CollectiveOp::AllReduce.into(), rank, start - 5000, start - 1000);
            harness.event(call.with_payload(&collective));
        }
        for (rank, start) in starts.into_iter().enumerate() {
            let mut dispatch = Dispatch::default();
            dispatch.id = 2 * step + rank as u64 + 1;
            dispatch.kernel_id = 1;
            dispatch.agent_id = gpus[rank];
            dispatch.queue_id = rank as u32 + 1;
            dispatch.enqueue_ns = start - 2000;
            let kernel = record(KernelDispatchOp::Complete.into(), rank, start, end);
            harness.event(kernel.with_payload(&dispatch));
        }
    }
    harness.finish().unwrap();

    browser.load(&page);
    click(browser, "#collectives .go button");
    assert_eq!(fact(browser, "Part of"), "all-reduce");
    let arrivals = browser.texts("#details .links:last-child button");
    assert_eq!(arrivals, ["GPU 0", "GPU 1 +20.0 ms"]);
    click(browser, "#gpus-only");
    assert_eq!(browser.evaluate("layout.groups.length"), 2);
}

fn a_hung_job_opens_with_what_it_was_stuck_in(browser: &mut Browser) {
    let sandbox = Sandbox::new();
    let hanging = Scenario::new(program("report/viewed.hip")).words("hang");
    let running =
        sandbox.launch("-q --simulate", &hanging.kernel_times("endless=forever").command).start();
    eventually(|| {
        let status = sandbox.rocscope("status rocscope-out").run().stdout;
        let is_stuck = status.contains("endless is unfinished")
            && status.contains("in call hipStreamSynchronize");
        is_stuck.then_some(()).ok_or(status)
    });
    running.signal_group(libc::SIGKILL);
    running.wait();
    eventually(|| {
        let ending = sandbox.report_json()["ending"].take();
        (ending["running"] == 0).then_some(()).ok_or(ending.to_string())
    });
    sandbox.rocscope("report rocscope-out --html page.html").run().success();

    browser.load(&sandbox.path("page.html"));
    let lines = browser.texts("#stuck li");
    assert!(lines[0].starts_with("The kernel endless on GPU 0, stream 1"), "{lines:?}");
    assert!(
        lines[1].starts_with("The call hipStreamSynchronize on ")
            && lines[1].contains("in the range training")
    );
    assert!(value::<f64>(browser, "byId('stuck').getBoundingClientRect().bottom") < 300.0);
    assert!(!browser.texts("#figures")[0].contains("no GPU work"));
    click(browser, "#stuck li:nth-child(2) button");
    press(browser, &["c"]);
    assert!(selection(browser).starts_with("endless · unfinished"));
    assert_eq!(
        [fact(browser, "Range"), fact(browser, "Launched by")],
        ["first step", "hipLaunchKernel"]
    );
    assert_eq!(
        browser.evaluate("timeline.selected.lane.rows[0].slices.at(-1).end === RUN_END"),
        true
    );
}
