//! The tables of a small job's page, and where their rows lead.

use rocscope_tests::browser::Browser;

use super::{click, colours, fact, press, selection, show_row, value};

pub(super) fn check(browser: &mut Browser) {
    tables_sort_and_open(browser);
    every_row_leads_to_the_timeline(browser);
    leaks_and_the_memory_curve_lead_to_their_allocations(browser);
}

fn tables_sort_and_open(browser: &mut Browser) {
    let unsorted = "[...document.querySelectorAll('thead')].filter((it) => !it.querySelector('[aria-sort]')).length";
    assert_eq!(browser.evaluate(unsorted), 0);
    assert_eq!(browser.texts("#kernels th[aria-sort=descending]"), ["Total"]);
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
    click(browser, "#kernels .detail button");
    assert!(selection(browser).starts_with("work · 9.00 ms"));

    let before = browser.texts("#ranges td.name").len();
    browser.click("#ranges td.name button");
    assert_eq!(browser.texts("#ranges td.name").len(), before - 1);

    let underline = "getComputedStyle(document.querySelector('#idle button')).textDecorationLine";
    assert_eq!(browser.evaluate(underline), "underline");
    assert!(browser.texts("#memory h3").contains(&"All allocations and frees".to_owned()));
}

fn every_row_leads_to_the_timeline(browser: &mut Browser) {
    // The ledger's counts have no time, and the causes are links themselves.
    let results: Vec<(String, String, Option<String>)> = value(
        browser,
        "(async () => {
            const results = [];
            for (const row of document.querySelectorAll('section:not(#ledger, #timeline) tbody tr:not(.detail)')) {
                timeline.mark(null);
                row.querySelector('.go button').click();
                while (server.pending) await new Promise((done) => setTimeout(done));
                const shown = timeline.selected?.label.text ?? timeline.marked?.text;
                results.push([row.closest('section').id, row.cells[0].textContent, shown]);
            }
            return results;
        })()",
    );
    assert!(results.len() > 40, "{results:?}");
    for (section, name, shown) in results {
        let shown = shown.unwrap_or_else(|| panic!("{name} in {section} leads nowhere"));
        let goes_by_name = ["kernels", "ranges", "calls", "copies", "marks"].contains(&&*section);
        assert!(!goes_by_name || shown == name, "{name} in {section} leads to {shown}");
    }

    show_row(browser, "#ranks", "work");
    assert!(selection(browser).ends_with("rank 1, GPU 0"));
    show_row(browser, "#copies", "host to device");
    assert_eq!(fact(browser, "Size"), "1.00 MiB");
    // The name of `hipMemcpyAsync` begins with this one, and that call is made far more often.
    show_row(browser, "#calls", "hipMemcpy");
    assert_eq!(browser.texts("#matches, #selection b"), ["3 matches", "hipMemcpy"]);
}

fn leaks_and_the_memory_curve_lead_to_their_allocations(browser: &mut Browser) {
    let leak = "[...document.querySelectorAll('#memory tr')].find((row) => /^hipMalloccacherank 2/.test(row.textContent))";
    browser.evaluate(&format!("{leak}.id = 'leak'"));
    click(browser, "#leak .go button");
    assert!(selection(browser).contains("rank 2, "));
    assert_eq!([fact(browser, "Size"), fact(browser, "Range")], ["24.0 MiB", "cache"]);
    assert_eq!(fact(browser, "Made by"), "hipMalloc");

    press(browser, &["Escape"]);
    assert!(colours(browser, "#curve").len() > 3);
    click(browser, "#curve");
    assert_eq!(browser.evaluate("timeline.selected.label.kind"), "memory");
}
