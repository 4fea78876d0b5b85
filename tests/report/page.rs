//! The page in headless Chromium, used with the mouse and the keyboard.

use std::path::PathBuf;

use rocscope_tests::browser::{Browser, CONTROL, SHIFT};
use rocscope_tests::scenarios::SITES_SOURCE;
use rocscope_tests::{CommandExt, Outcome, site_line};

use crate::planted::{JOB, number, planted};
use crate::sites::WITH_ALL_STACKS;
use crate::untraced::RAW_QUEUE;

const AWKWARD: &str = "</script><!--<img src=x onerror=\"document.title='run'\">";
/// The width of the timeline's row names.
const GUTTER: f64 = 150.0;

fn page_of(traced: &Outcome) -> PathBuf {
    let run = traced.sandbox.rocscope("report rocscope-out --html page.html").run().success();
    assert!(run.stdout.is_empty() && run.stderr.contains("wrote page.html"), "{run}");
    traced.sandbox.path("page.html")
}

/// The start and the length of the time that the timeline shows.
fn view(browser: &mut Browser) -> [f64; 2] {
    serde_json::from_value(browser.evaluate("[timeline.from, timeline.to - timeline.from]"))
        .unwrap()
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value - expected).abs() <= expected.abs() / 100.0, "{value} is not {expected}");
}

/// The colours that a canvas has, each as a number. They are read from a copy, since Chromium
/// complains of a canvas that is read twice.
fn colours(browser: &mut Browser, selector: &str) -> Vec<u32> {
    let read = "(canvas) => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
        copy.drawImage(canvas, 0, 0);
        return [...new Set(new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer))];
    }";
    let colours = browser.evaluate(&format!("({read})(document.querySelector('{selector}'))"));
    serde_json::from_value(colours).unwrap()
}

fn what_went_untraced_comes_first(browser: &mut Browser) {
    browser.load(&page_of(&RAW_QUEUE));
    let text = browser.evaluate("document.querySelector('main').innerText");
    let text = text.as_str().unwrap().trim_start();
    assert_eq!(text.lines().next(), RAW_QUEUE.stderr.lines().next(), "{text}");
    assert!(text.starts_with("Not traced:") && !text.contains("No findings"), "{text}");
}

fn tables_name_their_sites(browser: &mut Browser) {
    browser.load(&page_of(&WITH_ALL_STACKS));
    let site = |function, name| format!("{function} (sites.hip:{})", site_line(SITES_SOURCE, name));
    let gap = [site("wait_for_slow_kernel", "wait"), site("main", "after the gap")].join(" → ");
    assert!(browser.texts("#kernels td").contains(&site("net::layer", "layer")));
    assert!(browser.texts("#memory td").contains(&site("main", "leak")));
    let between = "REPORT.idle.flatMap((idle) => idle.parts).flatMap((part) => part.between)
        .map((gap) => SITE_COLUMN.value({ between: [gap] }))";
    assert!(browser.evaluate(between).as_array().unwrap().contains(&gap.into()));
}

/// One browser serves all of these, since it takes seconds to start.
#[test]
fn the_page_works_by_mouse_and_keyboard_with_a_quiet_console() {
    let browser = &mut Browser::open(&page_of(&JOB));
    names_stay_text(browser);
    a_finding_leads_to_its_gap(browser);
    the_timeline_zooms_and_pans(browser);
    tables_sort_and_open(browser);
    the_heat_map_leads_to_the_timeline(browser);
    both_themes_draw(browser);
    assert_eq!(browser.texts("#summarised"), [""]);

    assert_eq!(browser.texts("#untraced p"), [] as [&str; 0]);
    what_went_untraced_comes_first(browser);
    tables_name_their_sites(browser);

    let many = planted("many 400000").kernel_times("*=1us").flags("-q").succeed();
    let page = page_of(&many);
    assert!(page.metadata().unwrap().len() < 10_000_000);
    browser.load(&page);
    assert!(browser.texts("#summarised")[0].contains("is summarised"));
    let drawn = "total(timeline.rows.filter((row) => row.kind === 'call'), (row) => total(row.slices, (each) => each.count))";
    assert_eq!(
        browser.evaluate(drawn),
        browser.evaluate("total(REPORT.calls, (call) => call.count)")
    );
    the_timeline_zooms_and_pans(browser);

    browser.load(&page_of(&planted("numbered_ranges 100").flags("-q --marker-trace").succeed()));
    assert_eq!(browser.texts("nav a"), ["Timeline", "Ranges", "Ledger"]);
    browser.assert_quiet();
    browser.evaluate("setTimeout(() => { throw 1; })");
    browser.press(&[]);
    assert_eq!(browser.complaints(), 1, "the test would not notice an error");
}

fn names_stay_text(browser: &mut Browser) {
    assert!(browser.texts("#ranges td.name").contains(&AWKWARD.to_owned()));
    assert_eq!(browser.texts(".finding code")[0], AWKWARD);
    assert!(
        browser.texts("#marks td.name").contains(&"/*DATA*/ ${1} \u{fffd} \u{2028}".to_owned())
    );
    assert_eq!(browser.evaluate("document.images.length + document.scripts.length"), 2);
    assert_ne!(browser.evaluate("document.title"), "run");
}

fn a_finding_leads_to_its_gap(browser: &mut Browser) {
    let gap = JOB.sandbox.report_json()["findings"][0]["largest"].take();
    let [start, end] = ["start_ns", "end_ns"].map(|field| number(&gap[field]) as f64);
    let whole = browser.evaluate("RUN_NS").as_f64().unwrap();
    browser.click(".finding button");
    let [from, length] = view(browser);
    assert!(from <= start && end <= from + length && length < whole, "{from} {length} {gap}");

    // The click below is on that GPU's row of gaps, in the middle of the marked time.
    let [left, top, width, _] = browser.find("#lanes canvas");
    let row =
        format!("timeline.idleRows.get({})[0].top - byId('lanes').scrollTop + RULER", gap["gpu"]);
    let x = left + GUTTER + (width - GUTTER) * (start.midpoint(end) - from) / length;
    let point = [x, top + browser.evaluate(&row).as_f64().unwrap() + 10.0];
    browser.drag(point, point, 0);
    assert_eq!(browser.texts("#selection b"), ["idle: the program's own code"]);
}

fn the_timeline_zooms_and_pans(browser: &mut Browser) {
    browser.click("#zoom-all");
    let [start, whole] = view(browser);
    let picture = |browser: &mut Browser| {
        browser.evaluate("document.querySelector('#lanes canvas').toDataURL()")
    };
    let before = picture(browser);
    browser.click("#zoom-in");
    assert_near(view(browser)[1], whole / 2.0);
    assert_ne!(picture(browser), before);

    let [left, top, width, _] = browser.find("#lanes canvas");
    let at = |share: f64| [left + GUTTER + (width - GUTTER) * share, top + 50.0];
    browser.drag(at(0.6), at(0.4), 0);
    assert_near(view(browser)[0] - start, whole * 0.35);
    browser.drag(at(0.5), at(0.75), SHIFT);
    assert_near(view(browser)[1], whole / 8.0);
    browser.wheel(at(0.5), -100, CONTROL);
    assert!(view(browser)[1] < whole / 10.0);

    browser.click("#highlight");
    browser.press(&["Tab", "0", "+", "+", "ArrowRight"]);
    let [from, length] = view(browser);
    assert_near(length, whole / 4.0);
    assert_near(from - start, whole * 0.425);
    browser.press(&["Escape", "0", "ArrowDown", "ArrowDown", "ArrowUp"]);
    let first = browser.texts("#selection");
    browser.press(&["n"]);
    assert!(first[0].contains("GPU 0") && browser.texts("#selection") != first, "{first:?}");
    browser.press(&["Enter"]);
    assert!(view(browser)[1] < whole / 2.0);
}

fn tables_sort_and_open(browser: &mut Browser) {
    let own = |browser: &mut Browser| {
        let mut names = browser.texts("#kernels td.name");
        names.retain(|name| !name.starts_with("__amd"));
        names
    };
    assert_eq!(own(browser), ["work", "brief"]);
    browser.click("#kernels th button");
    assert_eq!(own(browser), ["brief", "work"]);
    browser.press(&["Tab", "Enter"]);
    assert_eq!(browser.texts("#kernels th[aria-sort=descending]"), ["Count"]);
    assert_eq!(own(browser), ["work", "brief"]);

    browser.click("#kernels td.name button");
    assert!(colours(browser, "#kernels .detail canvas").len() > 3);
    browser.click("#kernels .detail button");
    assert!(browser.texts("#selection")[0].starts_with("work · 9.00 ms"));

    let before = browser.texts("#ranges td.name").len();
    browser.click("#ranges td.name button");
    assert_eq!(browser.texts("#ranges td.name").len(), before - 1);
    assert!(colours(browser, "#curve").len() > 3);
}

fn the_heat_map_leads_to_the_timeline(browser: &mut Browser) {
    assert!(colours(browser, "#heat").len() > 3);
    let [left, top, width, _] = browser.find("#heat");
    let second_row = [left + width / 2.0, top + 33.0];
    browser.drag(second_row, second_row, 0);
    assert!(browser.texts("#selection")[0].starts_with("rank 1: its GPUs worked"));
    browser.evaluate("byId('heat').focus()");
    browser.press(&["ArrowDown", "ArrowDown", "Enter"]);
    // The ranks ran one after another.
    assert!(browser.texts("#selection")[0].starts_with("rank 2: its GPUs worked 0.0%"));
}

fn both_themes_draw(browser: &mut Browser) {
    let look = |browser: &mut Browser| {
        let background = browser.evaluate("getComputedStyle(document.body).backgroundColor");
        (background, colours(browser, "#lanes canvas")[0])
    };
    let light = look(browser);
    browser.prefer_theme("dark");
    let dark = look(browser);
    assert!(light.0 != dark.0 && light.1 != dark.1, "{light:?}");
    browser.click("#theme");
    assert_eq!(look(browser), light);
}
