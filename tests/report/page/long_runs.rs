//! A run that is too long for one page, as a file and through `rocscope view`.

use rocscope_tests::browser::Browser;
use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Outcome, Sandbox, Scenario, program};

use super::served::Viewer;
use super::timeline::the_timeline_zooms_and_pans;
use super::{address, click, fact, page_of, press, rest, search, selection, show_row, value, view};

/// More than the overview has room for the names of.
const STEPS: u64 = 40_000;

/// One browser serves all of these, since it takes seconds to start.
#[test]
fn each_event_of_a_long_or_growing_run_can_be_reached() {
    let scenario = Scenario::new(program("report/viewed.hip")).words(&format!("haystack {STEPS}"));
    let traced = scenario.kernel_times("layer_norm=1us~50%,*=3us~50%").flags("-q").succeed();
    let browser = &mut Browser::blank();
    let window = the_file_finds_what_it_has_summarised_and_gives_the_commands(browser, &traced);

    let viewer = Viewer::start(&traced.sandbox, &window);
    browser.visit(&viewer.address);
    the_server_has_each_event_of_the_window(browser);
    an_event_leads_to_its_launch_and_back(browser);
    a_search_and_a_total_are_exact(browser);
    browser.assert_quiet();

    the_page_follows_a_growing_trace(browser);
    browser.assert_quiet();
}

/// Returns the words of the command that serves the window around the needle.
fn the_file_finds_what_it_has_summarised_and_gives_the_commands(
    browser: &mut Browser,
    traced: &Outcome,
) -> String {
    let page = page_of(traced);
    assert!(page.metadata().unwrap().len() < 10_000_000);
    browser.load(&page);
    assert!(browser.texts("#summarised")[0].contains("is summarised"));
    let drawn = "total([...LANES.values()].filter((lane) => lane.kind === 'call').flatMap((lane) => lane.rows),
        (row) => total(row.slices, (each) => each.count))";
    assert_eq!(
        browser.evaluate(drawn),
        browser.evaluate("total(REPORT.calls, (call) => call.count)")
    );
    the_timeline_zooms_and_pans(browser);

    assert_eq!(
        search(browser, "step 39999"),
        "no matches among the names that this page has room for"
    );
    assert_eq!(search(browser, "layer"), "80,000 matches");
    assert_eq!(search(browser, "hipDriverGetVersion"), "1 match");
    press(browser, &["Enter"]);
    assert_eq!(browser.texts("#selection b"), ["hipDriverGetVersion"]);

    browser.evaluate(
        "timeline.setView(timeline.selected.start - 5000, timeline.selected.start + 5000)",
    );
    rest(browser);
    let [from, length] = view(browser);
    let commands = browser.texts("#commands code");
    let times = format!("--from {from}ns --to {}ns", from + length);
    assert!(commands.iter().all(|command| command.contains(&times)), "{commands:?}");
    // They work from any folder.
    let elsewhere = Sandbox::new();
    elsewhere.rocscope(commands[1].strip_prefix("rocscope ").unwrap()).run().success();
    browser.load(&elsewhere.path("closer.html"));
    assert_eq!(browser.texts("#summarised"), [""]);
    assert_eq!(search(browser, "hipDriverGetVersion"), "1 match");
    commands[0].strip_prefix("rocscope view ").unwrap().to_owned()
}

fn the_server_has_each_event_of_the_window(browser: &mut Browser) {
    rest(browser);
    assert_eq!(browser.texts("#summarised, #commands:not([hidden])"), [""]);
    let calls: Vec<String> = value(
        browser,
        "[...LANES.values()].filter((lane) => lane.kind === 'call').flatMap((lane) => lane.closeRows)
            .flatMap((row) => slicesIn(row, timeline.from, timeline.to)).map((slice) => slice.count === 1 && slice.label.text)",
    );
    assert!(calls.contains(&"hipDriverGetVersion".to_owned()), "{calls:?}");
    the_timeline_zooms_and_pans(browser);
}

fn an_event_leads_to_its_launch_and_back(browser: &mut Browser) {
    show_row(browser, "#kernels", "needle");
    assert_eq!(fact(browser, "Range"), format!("step {}", STEPS / 2));
    press(browser, &["p"]);
    let kernel = selection(browser);
    assert!(kernel.starts_with("layer · "), "{kernel}");
    assert_eq!(fact(browser, "Stream"), "stream 1");
    assert!(fact(browser, "Queue").parse::<u32>().is_ok());
    assert_eq!(fact(browser, "Shape"), "12 × 2 workgroups of 128");
    assert_eq!(fact(browser, "Occupancy"), "8 of 8 waves");
    assert!(fact(browser, "Delay").ends_with('s') && !fact(browser, "Site").is_empty());

    let id = browser.evaluate("timeline.selected.id");
    press(browser, &["c"]);
    assert_eq!(browser.texts("#selection b"), ["hipLaunchKernel"]);
    assert_eq!(browser.evaluate("timeline.selected.id"), id);
    press(browser, &["e"]);
    assert_eq!(selection(browser), kernel);

    let (shared, facts) = (address(browser), browser.texts("#details dd"));
    browser.visit(&shared);
    rest(browser);
    assert_eq!((selection(browser), browser.texts("#details dd")), (kernel, facts));
}

fn a_search_and_a_total_are_exact(browser: &mut Browser) {
    assert_eq!(search(browser, "step 39999"), "1 match");
    press(browser, &["Enter"]);
    assert_eq!(browser.texts("#selection b"), ["step 39999"]);
    assert_eq!(search(browser, "hipGetDevice"), "320,000 matches");
    let ids = [(); 3].map(|()| {
        click(browser, "#next");
        value::<u64>(browser, "timeline.selected.id")
    });
    assert_eq!(ids, [ids[0], ids[0] + 1, ids[0] + 2]);

    // From the start of one step's range to the end of the tenth's.
    browser.evaluate(
        "Promise.all([100, 109].map((step) => seek([0], RUN_START, RUN_END, { name: `step ${step}` }, () => true)))
            .then(([first, last]) => timeline.mark({ from: first.start, to: last.end }))",
    );
    rest(browser);
    let counts = browser.texts("#details dd").join(" ");
    assert!(!counts.contains("about"), "{counts}");
    let rows = browser.texts("#details tbody tr").len();
    click(browser, "#details .more");
    assert_eq!(browser.evaluate("document.activeElement.closest('tr').sectionRowIndex"), rows);
    let cells = browser.texts("#details tbody td");
    let counts = ["hipGetDevice", "hipLaunchKernel"]
        .map(|call| cells.chunks(5).find(|row| row[0] == call).unwrap()[2].clone());
    assert_eq!(counts, ["80", "20"]);
}

fn the_page_follows_a_growing_trace(browser: &mut Browser) {
    let sandbox = Sandbox::new();
    let words = "push=waiting mark=early say=ready wait mark=late say=again wait pop";
    let mut running = sandbox.launch("-q", &script(words)).start();
    running.wait_for_output("ready");
    let viewer = Viewer::start(&sandbox, "rocscope-out");
    browser.visit(&viewer.address);
    browser.wait_until("!byId('live').hidden");
    assert_eq!(browser.texts("#marks td.name"), ["early"]);
    assert!(browser.texts("#stuck")[0].starts_with("The job is still running"));
    assert_eq!(search(browser, "late"), "no matches");

    running.send("\n");
    browser.wait_until("byId('matches').textContent === '1 match'");
    running.send("\n");
    running.wait().success();
    browser.wait_until("byId('live').hidden");
    assert_eq!(browser.texts("#marks td.name, #stuck").len(), 2);
    browser.visit("about:blank");
}
