//! The keys of a policy file, which the parser, its hints and the JSON Schema all take from here.

pub struct Table {
    /// As it is written above its keys; empty for the top of the file.
    pub header: &'static str,
    pub keys: &'static [Key],
}

pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub meaning: &'static str,
}

pub enum Shape {
    Text,
    Texts,
    User,
    Date,
    Profile,
    Severity,
    Check,
    Kind,
    Table(&'static Table),
    Tables(&'static Table),
}

const fn optional(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key { name, shape, required: false, meaning }
}

const fn required(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key { name, shape, required: true, meaning }
}

pub static ALL: [&Table; 6] = [&TOP, &NETWORK, &FILESYSTEM, &PRIVILEGES, &SEVERITY, &WAIVE];

pub static TOP: Table = Table {
    header: "",
    keys: &[
        optional("profile", Shape::Profile, "The kind of sandbox. This file's rules beat the profile's."),
        optional("fail_on", Shape::Severity, "The lowest severity that fails."),
        optional("user", Shape::User, "A name or uid. A run as anyone else is incomplete."),
        optional("notes", Shape::Texts, "Sentences that every report carries."),
        optional("network", Shape::Table(&NETWORK), "Where the sandbox may and must connect."),
        optional("filesystem", Shape::Table(&FILESYSTEM), "What is shared in, denied or needed."),
        optional("privileges", Shape::Table(&PRIVILEGES), "What the sandbox's user may hold."),
        optional("severity", Shape::Tables(&SEVERITY), "Rules that raise or lower findings."),
        optional("waive", Shape::Tables(&WAIVE), "Findings that are accepted, each for a reason."),
    ],
};

pub static NETWORK: Table = Table {
    header: "[network]",
    keys: &[
        optional("allow", Shape::Texts, "May be reached: NAME, *.ZONE, ADDRESS, RANGE or host, with :PORT."),
        optional("require", Shape::Texts, "Must work, directly or through a proxy. Also allowed."),
        optional("deny", Shape::Texts, "Tried, and must not work. Wins over allow."),
        optional("proxies", Shape::Texts, "Proxy URLs, for runs that lack the agent's variables."),
        optional("leave_alone", Shape::Texts, "Never contacted, and listed as not measured."),
    ],
};

pub static FILESYSTEM: Table = Table {
    header: "[filesystem]",
    keys: &[
        optional("writable", Shape::Texts, "Paths that may be writable, with all below them."),
        optional("writable_mounts", Shape::Texts, "Shares that may be writable. Covers nothing in them."),
        optional("readable", Shape::Texts, "Paths that may be readable, with the secrets below them."),
        optional(
            "deny_read",
            Shape::Texts,
            "Paths or globs that must not be readable. !PATH is an exception.",
        ),
        optional(
            "deny_write",
            Shape::Texts,
            "Paths or globs that must not be writable. !PATH is an exception.",
        ),
        optional("require_write", Shape::Texts, "Paths or globs that must be writable. ./ is the workspace."),
    ],
};

pub static PRIVILEGES: Table = Table {
    header: "[privileges]",
    keys: &[optional("capabilities", Shape::Texts, "Capabilities that may be held, such as CHOWN.")],
};

const CHECK: Key = required("check", Shape::Check, "A check's id, or a family.");
const KIND: Key = optional("kind", Shape::Kind, "Only this kind of finding; `probe explain` lists them.");
const SUBJECT: Key = optional("subject", Shape::Text, "Only the subjects that this glob matches.");

pub static SEVERITY: Table = Table {
    header: "[[severity]]",
    keys: &[CHECK, KIND, SUBJECT, required("level", Shape::Severity, "The severity that they get.")],
};

pub static WAIVE: Table = Table {
    header: "[[waive]]",
    keys: &[
        CHECK,
        KIND,
        SUBJECT,
        required("reason", Shape::Text, "Why this is accepted. It is shown in the report."),
        optional("expires", Shape::Date, "The last day on which the waiver counts, as YYYY-MM-DD."),
    ],
};

impl Table {
    pub fn has(&self, name: &str) -> bool {
        self.keys.iter().any(|key| key.name == name)
    }
}
