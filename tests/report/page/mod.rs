//! The page in headless Chromium, used with the mouse and the keyboard.

mod comparing;
mod links;
mod long_runs;
mod served;
mod tables;
mod timeline;

use std::path::PathBuf;

use rocscope_tests::browser::Browser;
use rocscope_tests::scenarios::SITES_SOURCE;
use rocscope_tests::{CommandExt, Outcome, site_line};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::planted::{JOB, planted};
use crate::sites::WITH_ALL_STACKS;
use crate::untraced::RAW_QUEUE;

const AWKWARD: &str = "</script><!--<img src=x onerror=\"document.title='run'\">";

fn page_of(traced: &Outcome) -> PathBuf {
    let run = traced.sandbox.rocscope("report rocscope-out --html page.html").run().success();
    assert!(run.stdout.is_empty() && run.stderr.contains("wrote page.html"), "{run}");
    traced.sandbox.path("page.html")
}

#[track_caller]
fn value<T: DeserializeOwned>(browser: &mut Browser, expression: &str) -> T {
    serde_json::from_value(browser.evaluate(expression)).unwrap()
}

/// Waits until the page has its data, and has dealt with all that it asked for.
#[track_caller]
fn rest(browser: &mut Browser) {
    browser.wait_until("REPORT && !timeline.isDue && server.pending === 0");
}

#[track_caller]
fn click(browser: &mut Browser, selector: &str) {
    browser.click(selector);
    rest(browser);
}

fn press(browser: &mut Browser, keys: &[&str]) {
    for key in keys {
        browser.press(&[key]);
        rest(browser);
    }
}

/// Clicks "Show" in the first row, among those that a selector matches, whose name is this.
#[track_caller]
fn show_row(browser: &mut Browser, rows: &str, name: &str) {
    browser.evaluate(&format!(
        "byId('wanted')?.removeAttribute('id');
        [...document.querySelectorAll('{rows} tbody tr')].find((row) => row.cells[0].textContent === {}).id = 'wanted'",
        json!(name)
    ));
    click(browser, "#wanted .go button");
}

/// Replaces the text of the search, and returns what the page says of its matches.
fn search(browser: &mut Browser, text: &str) -> String {
    browser.click("#search");
    browser.evaluate("byId('search').select()");
    browser.press(&Vec::from_iter(text.split_inclusive(|_| true)));
    rest(browser);
    browser.texts("#matches").remove(0)
}

/// The line that names the selected event or the marked time.
fn selection(browser: &mut Browser) -> String {
    browser.texts("#selection").remove(0)
}

/// What the panel says under a title.
#[track_caller]
fn fact(browser: &mut Browser, title: &str) -> String {
    let titles = browser.texts("#details dt");
    let place = titles.iter().position(|own| own.starts_with(title));
    let place = place.unwrap_or_else(|| panic!("{} has only {titles:?}", selection(browser)));
    browser.texts("#details dd").remove(place)
}

/// The start and the length of the time that the timeline shows.
fn view(browser: &mut Browser) -> [f64; 2] {
    value(browser, "[timeline.from, timeline.to - timeline.from]")
}

/// The point at a share of the timeline's width, on its first rows.
fn point_at(browser: &mut Browser, share: f64) -> [f64; 2] {
    let [left, top, width, _] = browser.find("#picture");
    let gutter: f64 = value(browser, "timeline.gutter()");
    [left + gutter + (width - gutter) * share, top + 50.0]
}

/// The page's address, once that has caught up with the view.
fn address(browser: &mut Browser) -> String {
    rest(browser);
    browser.wait_until("address.timer === 0");
    value(browser, "location.href")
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
    timeline::check(browser);
    tables::check(browser);
    the_heat_map_leads_to_the_timeline(browser);
    both_themes_draw_and_the_choice_is_kept(browser);
    assert_eq!(browser.texts("#summarised, #commands:not([hidden]), #stuck"), [""]);
    a_narrow_screen_has_room_for_everything(browser);

    assert_eq!(browser.texts("#untraced p"), [] as [&str; 0]);
    what_went_untraced_comes_first(browser);
    tables_name_their_sites(browser);
    links::check(browser);
    comparing::check(browser);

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

fn both_themes_draw_and_the_choice_is_kept(browser: &mut Browser) {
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
    let address = address(browser);
    browser.visit(&address);
    assert_eq!(look(browser).0, light.0);
}

fn a_narrow_screen_has_room_for_everything(browser: &mut Browser) {
    browser.set_width(360);
    let overflows =
        "[document.documentElement, byId('sections')].map((it) => it.scrollWidth - it.clientWidth)";
    assert_eq!(value::<[u32; 2]>(browser, overflows), [0, 0]);
    assert!(browser.find(".finding > div")[2] > 280.0);
    assert!(value::<f64>(browser, "timeline.gutter()") < 0.2 * browser.find("#picture")[2]);
    browser.click("#kernels td.name button");
    let [left, _, width, _] = browser.find("#kernels .detail canvas");
    assert!(left > 0.0 && width > 250.0 && left + width < 360.0, "{left} {width}");
    browser.set_width(1400);
}
