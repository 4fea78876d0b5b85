//! Moving about the timeline of a small job, searching it, and its address.

use rocscope_tests::browser::{Browser, CONTROL, SHIFT};

use super::{
    AWKWARD, address, assert_near, click, colours, fact, point_at, press, rest, search, selection,
    show_row, value, view,
};
use crate::planted::{JOB, number};

pub(super) fn check(browser: &mut Browser) {
    the_slow_rank_comes_first(browser);
    a_finding_leads_to_its_gap_and_the_keys_stay_there(browser);
    the_timeline_zooms_and_pans(browser);
    a_search_counts_and_steps(browser);
    a_drag_gives_totals(browser);
    the_address_holds_the_view_and_back_undoes_a_jump(browser);
    the_critical_path_is_drawn_on_request(browser);
}

fn the_slow_rank_comes_first(browser: &mut Browser) {
    let top: f64 = value(browser, "byId('slow-rank').getBoundingClientRect().bottom");
    let text = browser.texts("#slow-rank").remove(0);
    assert!(top < 400.0 && text.starts_with("The slowest is rank 1"), "{top} {text}");
    assert!(text.contains("Its work takes 162 ms in 18 launches, against 36.0 ms in 18"), "{text}");
    click(browser, "#slow-rank button");
    let selected = selection(browser);
    assert!(selected.starts_with("work · 9.00 ms") && selected.ends_with("rank 1, GPU 0"));

    // A zoom is on the selection, wherever in the view that is.
    press(browser, &["ArrowRight", "+"]);
    let [from, length] = view(browser);
    let middle: f64 = value(browser, "(timeline.selected.start + timeline.selected.end) / 2");
    assert_near(middle - from, length / 2.0);
}

fn a_finding_leads_to_its_gap_and_the_keys_stay_there(browser: &mut Browser) {
    let gap = JOB.sandbox.report_json()["findings"][0]["largest"].take();
    let [start, end] = ["start_ns", "end_ns"].map(|field| number(&gap[field]) as f64);
    assert_eq!(value::<String>(browser, "finder.text"), "work");
    click(browser, ".finding button");
    assert_eq!(value::<String>(browser, "finder.text"), "", "an old search fades the answer");
    let [from, length] = view(browser);
    assert!(from <= start && end <= from + length && length < 5.0 * (end - start), "{gap}");

    press(browser, &["ArrowDown"]);
    assert_eq!(browser.texts("#selection b"), ["idle: the program's own code"]);
    assert_eq!(fact(browser, "Range"), AWKWARD);
    assert_eq!(view(browser), [from, length]);
    assert_eq!(
        value::<[f64; 2]>(browser, "[timeline.marked.from, timeline.marked.to]"),
        [start, end]
    );

    // The same gap, with the mouse.
    let row: f64 = value(browser, "timeline.selected.lane.top - byId('lanes').scrollTop + RULER");
    press(browser, &["Escape"]);
    let [x, y] = point_at(browser, (start.midpoint(end) - from) / length);
    browser.drag([x, y - 40.0 + row], [x, y - 40.0 + row], 0);
    assert_eq!(browser.texts("#selection b"), ["idle: the program's own code"]);
    press(browser, &["Escape"]);
}

pub(super) fn the_timeline_zooms_and_pans(browser: &mut Browser) {
    click(browser, "#zoom-all");
    let [start, whole] = view(browser);
    let picture = |browser: &mut Browser| browser.evaluate("byId('picture').toDataURL()");
    let before = picture(browser);
    click(browser, "#zoom-in");
    assert_near(view(browser)[1], whole / 2.0);
    assert_ne!(picture(browser), before);

    let [from, middle, to] = [0.6, 0.5, 0.4].map(|share| point_at(browser, share));
    browser.drag(from, to, SHIFT);
    assert_near(view(browser)[0] - start, whole * 0.35);
    browser.wheel(middle, -100, CONTROL);
    assert!(view(browser)[1] < whole / 3.0);

    browser.evaluate("byId('lanes').focus()");
    press(browser, &["0", "+", "+", "ArrowRight"]);
    let [from, length] = view(browser);
    assert_near(length, whole / 4.0);
    assert_near(from - start, whole * 0.425);
    browser.evaluate("byId('lanes').scrollTop = 0");
    press(browser, &["0", "ArrowDown", "ArrowDown", "ArrowUp"]);
    let first = selection(browser);
    press(browser, &["n"]);
    assert!(first.contains("GPU 0") && selection(browser) != first, "{first}");
    press(browser, &["Enter"]);
    assert!(view(browser)[1] < whole / 2.0);
    press(browser, &["Escape"]);
}

fn a_search_counts_and_steps(browser: &mut Browser) {
    click(browser, "#zoom-all");
    assert_eq!(search(browser, "nothing"), "no matches");
    assert_eq!(search(browser, "BRIEF"), "18 matches");
    press(browser, &["Enter", "Enter"]);
    assert_eq!(browser.texts("#matches, #selection b"), ["2 of 18 matches", "brief"]);
    click(browser, "#previous");
    click(browser, "#previous");
    assert_eq!(browser.texts("#matches"), ["18 of 18 matches"]);
    assert!(selection(browser).ends_with("rank 2, GPU 0"));
    click(browser, "#next");
    assert!(selection(browser).ends_with("rank 0, GPU 0"));
}

fn a_drag_gives_totals(browser: &mut Browser) {
    // The view is one kernel of 9 ms, and the drag is over half of that.
    browser.evaluate(
        "const { start, end } = seriesNamed('kernel', 'work', [1])[0].slices[1];
        timeline.setView(start, end)",
    );
    let [from, to] = [0.25, 0.75].map(|share| point_at(browser, share));
    browser.drag(from, to, 0);
    rest(browser);
    let length: f64 = value(browser, "timeline.marked.to - timeline.marked.from");
    assert_near(length, 4.5e6);
    assert_eq!(fact(browser, "Kernels"), format!("1 in {:.2} ms", length / 1e6));
    assert_eq!(fact(browser, "GPUs working"), "33.3%");
    assert!(browser.texts("#details td.name").contains(&"work".to_owned()));
}

fn the_address_holds_the_view_and_back_undoes_a_jump(browser: &mut Browser) {
    let state = |browser: &mut Browser| {
        rest(browser);
        let search: String = value(browser, "byId('search').value");
        (view(browser), selection(browser), browser.texts("#details dd"), search)
    };
    search(browser, "brief");
    press(browser, &["Enter"]);
    let before = state(browser);
    let shared = address(browser);
    browser.visit(&shared);
    assert_eq!(state(browser), before);

    click(browser, ".finding button");
    assert_ne!(state(browser), before);
    browser.evaluate("new Promise((done) => { onpopstate = () => done(); history.back(); })");
    assert_eq!(state(browser), before);

    let page = shared.split('#').next().unwrap();
    browser.visit(&format!("{page}#from=x&to=1e400&lane=9.g9.kernel&event=-&mark=5-1&exact=<b>"));
    assert!(selection(browser).starts_with("Click an event") && view(browser)[1] > 1e8);
}

fn the_critical_path_is_drawn_on_request(browser: &mut Browser) {
    /// The light theme's colour for the path, as the canvas has it.
    const PATH: u32 = 0xff9b18d6;
    // The row leads to the longest kernel, which on a busy machine need not be on the path. So one of
    // the GPU's legs is stretched over the whole run.
    browser.evaluate(
        "Object.assign(REPORT.critical_path.legs.find((leg) => leg.queue !== null), { start_ns: 0, end_ns: 1e18 }).gpu",
    );
    show_row(browser, "#path", "kernel: work");
    assert!(colours(browser, "#picture").contains(&PATH));
    click(browser, "#show-path");
    assert!(!colours(browser, "#picture").contains(&PATH));
}
