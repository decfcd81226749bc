//! The one glob dialect, for policies, waivers and the embedded data files.
