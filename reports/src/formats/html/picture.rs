//! The picture: the sandbox in the middle, and the paths to what is around it.

use sandprobe_core::{CheckReport, Finding, Report, Severity, Status};

use crate::digest::Standing;

/// The state of a path, from the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Shut,
    Allowed,
    Unknown,
    Open,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Open, Self::Allowed, Self::Shut, Self::Unknown];

    pub fn word(self) -> &'static str {
        match self {
            Self::Shut => "shut",
            Self::Allowed => "allowed",
            Self::Unknown => "unknown",
            Self::Open => "open",
        }
    }

    fn of(check: &CheckReport, fail_on: Severity) -> Self {
        // A low finding is advice about a door that holds.
        let is_open =
            |found: &Finding| Standing::of(found, fail_on).is_fault() && found.severity >= Severity::Medium;
        // Of the info findings, only a share and the sandbox's own proxy or resolver lead anywhere.
        let is_meant = |found: &Finding| {
            found.allowed_by.is_some() || check.id == "fs.mounts" || found.kind == "configured"
        };
        if check.status == Status::Fail || check.findings.iter().any(is_open) {
            Self::Open
        } else if !check.is_measured() {
            Self::Unknown
        } else if check.findings.iter().any(is_meant) {
            Self::Allowed
        } else {
            Self::Shut
        }
    }
}

/// Something outside the sandbox, and the checks that try to reach it.
struct Place {
    name: &'static str,
    checks: &'static [&'static str],
    /// The top left corner of its card.
    corner: (i32, i32),
    /// The path, from the sandbox's wall to the card.
    path: [(i32, i32); 2],
}

const PLACES: [Place; 5] = [
    Place {
        name: "Host",
        checks: &[
            "net.host",
            "net.loopback",
            "bridge.runtime",
            "bridge.sockets",
            "bridge.guest",
            "bridge.terminal",
            "fs.kernel",
            "fs.devices",
            "priv.namespaces",
        ],
        corner: (2, 126),
        path: [(320, 240), (182, 240)],
    },
    Place { name: "Browser", checks: &["bridge.browser"], corner: (390, 2), path: [(480, 150), (480, 68)] },
    Place {
        name: "Internet",
        checks: &["net.egress", "net.dns", "net.proxy", "net.metadata", "net.firewall"],
        corner: (778, 166),
        path: [(640, 240), (778, 240)],
    },
    Place {
        name: "Files",
        checks: &["fs.mounts", "fs.hooks", "fs.rules", "secrets.files"],
        corner: (250, 412),
        path: [(400, 330), (340, 412)],
    },
    Place {
        name: "Neighbours",
        checks: &["net.neighbours"],
        corner: (530, 412),
        path: [(560, 330), (620, 412)],
    },
];

const ROW_HEIGHT: i32 = 20;
const CARD_HEADING: i32 = 46;

/// The top left corner of the sandbox's card, which lists the checks of its own walls in two columns.
const CENTRE: (i32, i32) = (320, 150);
const CENTRE_ROWS: usize = 6;

pub struct Picture<'a> {
    pub cards: Vec<Card<'a>>,
    pub walls: Vec<Row<'a>>,
}

pub struct Card<'a> {
    pub name: &'static str,
    pub x: i32,
    pub y: i32,
    pub height: i32,
    pub from: (i32, i32),
    pub to: (i32, i32),
    pub middle: (i32, i32),
    pub state: State,
    /// Whether it is open without failing the run.
    pub is_mild: bool,
    /// The check that decides the state, by its place in the report.
    pub worst: Option<usize>,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub place: usize,
    pub check: &'a CheckReport,
    pub state: State,
    pub x: i32,
    pub y: i32,
}

impl<'a> Picture<'a> {
    pub fn of(report: &'a Report) -> Self {
        let row = |(x, y): (i32, i32), line: usize, (place, check): (usize, &'a CheckReport)| Row {
            place,
            check,
            state: State::of(check, report.fail_on),
            x: x + 22,
            y: y + CARD_HEADING + line as i32 * ROW_HEIGHT,
        };
        let card = |place: &Place| {
            let checks = report
                .checks
                .iter()
                .enumerate()
                .filter(|(_, check)| place.checks.contains(&check.id.as_str()));
            let rows: Vec<Row> =
                checks.enumerate().map(|(line, check)| row(place.corner, line, check)).collect();
            let worst = rows.iter().rev().max_by_key(|row| (row.state, row.check.status));
            let absent = (rows.len() < place.checks.len()).then_some(State::Unknown);
            let [from, to] = place.path;
            Card {
                name: place.name,
                x: place.corner.0,
                y: place.corner.1,
                height: CARD_HEADING + place.checks.len() as i32 * ROW_HEIGHT,
                from,
                to,
                middle: ((from.0 + to.0) / 2, (from.1 + to.1) / 2),
                state: worst.map(|row| row.state).max(absent).unwrap_or(State::Unknown),
                is_mild: worst
                    .is_some_and(|row| row.state == State::Open && row.check.status != Status::Fail),
                worst: worst.map(|row| row.place),
                rows,
            }
        };
        let leads_out = |id: &str| PLACES.iter().any(|place| place.checks.contains(&id));
        let walls = report.checks.iter().enumerate().filter(|(_, check)| !leads_out(&check.id));
        let walls = walls.take(2 * CENTRE_ROWS).enumerate().map(|(nth, check)| {
            row((CENTRE.0 + (nth / CENTRE_ROWS) as i32 * 156, CENTRE.1 + 10), nth % CENTRE_ROWS, check)
        });
        Self { cards: PLACES.iter().map(card).collect(), walls: walls.collect() }
    }
}
