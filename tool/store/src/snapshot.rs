//! Saving what a run holds at one moment as a trace of its own, with no help from its processes.

use std::fs;
use std::path::Path;

use rocscope_core::LogKind;

use crate::format::block;
use crate::format::block_stats::Counts;
use crate::format::board_file::{BEAT_NS, KIND, LANES_MADE, Liveness, SNAPSHOT};
use crate::format::damage::{Damage, Damages};
use crate::format::files::{self, Mark};
use crate::format::log::LogWriter;
use crate::read::capture::{Capture, Cursors, Mappings};
use crate::run::RUN_FILE;
use crate::{Error, Run, at};

/// Copies a run into a trace folder that does not have it yet. It gets its name there only when it
/// is whole. Returns the damage that kept anything out of it.
pub fn snapshot(run: &Run, trace_folder: &Path) -> Result<Vec<Damage>, Error> {
    let source = run.folder().canonicalize().map_err(at(run.folder()))?;
    let whole = trace_folder.join(source.file_name().unwrap_or_default());
    let partial = whole.with_extension(format!("partial-{}", std::process::id()));
    let mut damages = Damages::default();
    let mut copy = || {
        fs::create_dir_all(&partial).map_err(at(trace_folder))?;
        let dated = fs::copy(source.join(RUN_FILE), partial.join(RUN_FILE));
        damages.excuse(&source.join(RUN_FILE), dated)?;
        for process in run.processes()? {
            let into = partial.join(process.file_name().unwrap_or_default());
            fs::create_dir(&into).map_err(at(&into))?;
            copy_process(&process, &into, &mut damages)?;
        }
        fs::rename(&partial, &whole).map_err(at(&whole))
    };
    copy().inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
    Ok(damages.to_vec())
}

fn copy_process(folder: &Path, into: &Path, damages: &mut Damages) -> Result<(), Error> {
    let mut cursors = Cursors::new(folder);
    let Capture { mappings, events, definitions, clock } = cursors.capture(folder, damages)?;
    let Mappings { board, lanes, mark } = mappings;
    let mut words = board.words.clone();
    if words.len() > LANES_MADE {
        if board.liveness == Liveness::Running {
            words[KIND] = SNAPSHOT;
            words[LANES_MADE] = lanes.len() as u64;
        }
        words[BEAT_NS] = board.now_ns();
    }
    files::replace(&files::board_path(into), &words)?;

    let (mark, mut buffer) = (mark.unwrap_or(Mark::NONE), Vec::new());
    let streams =
        [(cursors.events, events), (cursors.definitions, definitions), (cursors.clock, clock)];
    for (cursor, pieces) in streams {
        let mut log = LogWriter::new(into, cursor.stream, mark, cursor.oldest, &cursor.gone);
        let path = &log.path.clone();
        log.append(&[]).map_err(at(path))?;
        for piece in pieces {
            // What ended after its lane was looked at shows there as open, or not at all.
            let lane = lanes.binary_search_by_key(&piece.lane, |lane| lane.number);
            let head = match cursor.stream {
                LogKind::Events => lane.map_or(0, |index| lanes[index].head()),
                LogKind::Definitions | LogKind::Clock => u64::MAX,
            };
            let (lane, positions) =
                (piece.lane, piece.positions.start..piece.positions.end.min(head));
            if !positions.is_empty() {
                let mut words = piece.read(&mut Counts::default(), damages)?;
                words.truncate((positions.end - positions.start) as usize);
                log.append(block::seal(lane, positions, &words, &mut buffer).0)
                    .map_err(at(path))?;
            }
        }
    }
    for lane in &lanes {
        files::replace(&files::lane_path(into, lane.number), &lane.emptied())?;
    }
    Ok(())
}
