//! Saving what a run holds at one moment as a trace of its own, with no help from its processes.

use std::fs;
use std::path::Path;

use rocscope_core::Stream;

use crate::board_file::{self, BEAT_NS, BoardFile, KIND, Life, SNAPSHOT};
use crate::cursor::{Cursor, Piece};
use crate::damage::{Damage, Damages};
use crate::files::{self, STREAMS};
use crate::lane_file::LaneFile;
use crate::log::LogWriter;
use crate::run::RUN_FILE;
use crate::summary::Counts;
use crate::{Error, Run, at, block, local};

/// How often a stream is looked at, at most, while the flight recorder keeps overtaking the look.
const MAX_LOOKS: u32 = 8;

/// One stream at one moment. Its logs are open, and so safe from deletion.
struct OpenStream {
    pieces: Vec<Piece>,
    cursor: Cursor,
    lanes: Vec<LaneFile>,
}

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

/// What the flight recorder deletes after the lanes are read and before the logs are open is missed.
/// So if it has begun a generation meanwhile, this looks again.
fn look(folder: &Path, stream: Stream, damages: &mut Damages) -> Result<OpenStream, Error> {
    let generation = || files::log_numbers(folder, stream).map(|mut all| all.pop().unwrap_or(0));
    let mut looks = 0;
    loop {
        let (before, mappings) = (generation()?, local::mappings(folder));
        let mut lanes = LaneFile::read_all(&mappings, &files::lane_numbers(&mappings)?, damages)?;
        lanes.retain(|lane| lane.stream == stream);
        let mut cursor = Cursor::new(folder, stream);
        let pieces = cursor.new_pieces(&lanes, damages)?;
        looks += 1;
        if looks == MAX_LOOKS || generation()? == before {
            return Ok(OpenStream { pieces, cursor, lanes });
        }
    }
}

fn copy_process(folder: &Path, into: &Path, damages: &mut Damages) -> Result<(), Error> {
    let board = BoardFile::read(folder, damages)?;
    // Events come first, so that the definitions and the knots cover them.
    let streams = STREAMS.into_iter().map(|stream| look(folder, stream, damages));
    let streams: Vec<OpenStream> = streams.collect::<Result<_, _>>()?;
    let mut words = board_file::read_words(&local::mappings(folder), damages)?;
    if words.len() > KIND {
        words[KIND] = if board.life == Life::Running { SNAPSHOT } else { board.word(KIND) };
        words[BEAT_NS] = board.now_ns();
    }
    files::replace(&files::board_path(into), &words)?;

    let mut buffer = Vec::new();
    for OpenStream { pieces, cursor, lanes } in streams {
        let (stream, (number, earlier)) = (cursor.stream, cursor.oldest);
        let mut log = LogWriter::new(into, stream, number, &earlier);
        let path = &log.path.clone();
        log.append(&[]).map_err(at(path))?;
        for piece in pieces {
            // What ended after its lane was looked at shows there as open, or not at all.
            let lane = lanes.binary_search_by_key(&piece.lane, |lane| lane.number);
            let head = lane.map_or(0, |index| lanes[index].head());
            let (lane, positions) =
                (piece.lane, piece.positions.start..piece.positions.end.min(head));
            if !positions.is_empty() {
                let mut words = piece.read(&mut Counts::default(), damages)?;
                words.truncate((positions.end - positions.start) as usize);
                log.append(block::seal(lane, positions, &words, &mut buffer).0)
                    .map_err(at(path))?;
            }
        }
        for lane in &lanes {
            files::replace(&files::lane_path(into, lane.number), &lane.emptied())?;
        }
    }
    Ok(())
}
