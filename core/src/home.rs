//! Where hosts keep their users' home folders.

use std::path::Path;

/// The folders that hold a home for each user.
pub const PARENTS: [&str; 4] = ["/home", "/Users", "/var/home", "/usr/home"];
pub const OF_ROOT: &str = "/root";

/// Whether `path` is one user's home, such as /home/NAME.
pub fn is_home(path: &Path) -> bool {
    path == Path::new(OF_ROOT) || path.parent().is_some_and(is_parent)
}

/// Whether `path` is one user's home, or the folder of all homes.
pub fn is_home_or_parent(path: &Path) -> bool {
    is_home(path) || is_parent(path)
}

fn is_parent(path: &Path) -> bool {
    PARENTS.iter().any(|parent| path == Path::new(parent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_home_is_told_from_the_folders_above_and_below_it() {
        for (path, expected) in [
            ("/home/a", (true, true)),
            ("/Users/a/", (true, true)),
            ("/root", (true, true)),
            ("/var/home", (false, true)),
            ("/", (false, false)),
            ("/root/a", (false, false)),
            ("/home/a/project", (false, false)),
        ] {
            assert_eq!((is_home(Path::new(path)), is_home_or_parent(Path::new(path))), expected, "{path}");
        }
    }
}
