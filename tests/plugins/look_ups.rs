//! What a plugin can ask the host, what a late one is told, and what it can add to the trace.

use std::fs;

use crate::probe::{TOUR, module, stored};

#[test]
fn a_dispatch_leads_to_its_kernels_names_its_queue_and_its_agent() {
    assert_eq!(
        TOUR.value("launches"),
        "_Z5scaleIfEvPT_S0_.kd | void scale<float>(float*, float) | scale<float> {128, 3, 1} \
         on gfx90a=3"
    );
    assert_eq!(TOUR.value("agents"), "2 GPUs, 1 CPU");
}

#[test]
fn a_code_objects_bytes_are_its_files_and_its_kernels_outlive_it() {
    let answers = TOUR.values("module");
    let id = answers[0].split(' ').next().unwrap();
    let answer = |is_loaded| format!("{id} from_module.kd of 1, loaded {is_loaded}");
    assert_eq!(answers, [answer(true), answer(false)]);
    assert!(
        fs::read(TOUR.sandbox.path("rocscope-out").join(id)).unwrap()
            == fs::read(module()).unwrap()
    );
}

#[test]
fn ranges_have_their_texts_while_open_and_when_ended() {
    assert_eq!(TOUR.value("launches by open range"), "10=2, 20=7");
    assert_eq!(TOUR.value("range texts"), "10=1, 20=1, started=1");
}

#[test]
fn the_process_its_rank_and_its_ledger_are_known() {
    assert_eq!(TOUR.value("process"), format!("{} rank Some(5)", TOUR.value("pid")));
    assert_eq!(TOUR.value("command"), "tour");
    assert_eq!(TOUR.value("marker ledger"), "[11, 11, 0, 0]");
}

#[test]
fn a_late_context_is_told_once_of_all_that_exists() {
    let early = TOUR.values("told early");
    for kind in ["process", "agent", "queue-create", "code-object-unload", "kernel-register"] {
        assert!(early.iter().any(|told| told.starts_with(kind)), "no {kind} in {early:#?}");
    }
    assert!(early.is_sorted_by(|one, next| one < next), "{early:#?}");
    assert_eq!(TOUR.values("told late"), early);
    assert_eq!(TOUR.values("recorded late"), early);
}

#[test]
fn a_late_context_is_not_told_of_what_is_gone() {
    let told = TOUR.values("told after the unload");
    assert!(told.iter().any(|told| told.ends_with(r#""tick.kd""#)), "{told:#?}");
    assert!(!told.iter().any(|told| told.contains("from_module")), "{told:#?}");
}

#[test]
fn a_plugins_instants_ranges_and_counters_land_in_the_trace() {
    let mut own = stored(&TOUR);
    own.retain(|record| record.starts_with("plugin-"));
    own.sort();
    let [counter, instant, range] = &own[..] else { panic!("{own:#?}") };
    assert!(counter.starts_with(r#"plugin-counter "a counter""#), "{counter}");
    assert!(counter.ends_with("Counter { value: 2.5 }"), "{counter}");
    assert!(instant.starts_with(r#"plugin-instant "an instant" takes 0 "#), "{instant}");
    assert!(range.starts_with(r#"plugin-range "a range" takes 1234 "#), "{range}");
    let on_main_thread = format!(" on {0}/{0} ", TOUR.value("pid"));
    assert!(instant.contains(&on_main_thread) && !counter.contains(&on_main_thread), "{own:#?}");
}
