//! An invitation that is short enough to type. The inside works the rest out from its seed, with no packet.

use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use sha2::{Digest, Sha256};

use super::{Decoy, Invitation, Location, SECRET_LENGTH, digest};
use crate::CollectByInsert;
use crate::plan::parse_name;
use crate::text;

/// Crockford's base 32, which has no two letters that look alike.
const ALPHABET: &str = "0123456789abcdefghjkmnpqrstvwxyz";
const LETTERS: usize = 25;
const LETTERS_IN_A_GROUP: usize = 5;

/// The letters hold the seed's 64 bits, and then these fields.
const DECOY_BITS: usize = Decoy::ALL.len();
const EXPIRY_BITS: usize = 36;
const CHECKSUM_BITS: usize = 15;
const _: () = assert!(64 + DECOY_BITS + EXPIRY_BITS + CHECKSUM_BITS <= 5 * LETTERS);

const USUAL_TEMP_FOLDER: &str = "/tmp";
/// Linux's ephemeral ports, where no service expects to listen.
const PORTS: std::ops::Range<u16> = 32768..61000;

/// The random number from which one witness's names, ports and secrets are all derived.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seed(pub u64);

impl Seed {
    pub const NAME_PREFIX: &str = "probe-witness-";
    pub const ID_DIGITS: usize = 16;

    fn derive(self, purpose: &str) -> [u8; 32] {
        Sha256::digest(format!("{} {purpose}", self.0)).into()
    }

    fn hex(self, purpose: &str, digits: usize) -> String {
        text::hex(&self.derive(purpose)[..digits / 2])
    }

    pub fn id(self) -> String {
        self.hex("id", Self::ID_DIGITS)
    }

    /// The name of the witness's folder, abstract socket and process.
    pub fn name(self) -> String {
        format!("{}{}", Self::NAME_PREFIX, self.id())
    }

    pub fn token(self) -> String {
        self.hex("token", SECRET_LENGTH)
    }

    pub fn secret(self, decoy: Decoy) -> String {
        self.hex(&format!("secret {}", decoy.name()), SECRET_LENGTH)
    }

    pub fn port(self, decoy: Decoy) -> u16 {
        let [high, low, ..] = self.derive(&format!("port {}", decoy.name()));
        PORTS.start + u16::from_be_bytes([high, low]) % (PORTS.end - PORTS.start)
    }

    pub fn path_in_temp(self, temp: &Path, decoy: Decoy) -> PathBuf {
        temp.join(self.name()).join(self.hex(&format!("file {}", decoy.name()), 12))
    }

    pub fn path_in_home(self, home: &Path) -> PathBuf {
        home.join(format!(".{}", self.name()))
    }
}

/// 25 letters, and after commas what no seed can give: the home folder, and perhaps `tmp=FOLDER` and `dns=ZONE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    seed: Seed,
    /// One bit for each of [`Decoy::ALL`] that was planted.
    planted: u16,
    expires: u64,
    home: Option<PathBuf>,
    temp: PathBuf,
    zone: Option<String>,
}

impl Code {
    /// `None` if the decoys are not where a code can say, as with a comma in a folder's name.
    pub fn of(seed: Seed, invitation: &Invitation) -> Option<Self> {
        let folder = |decoy, levels| match invitation.place(decoy)? {
            Location::Path(path) => path.ancestors().nth(levels).map(PathBuf::from),
            _ => None,
        };
        let is_planted = |decoy| u16::from(invitation.decoys.contains_key(decoy));
        let temp = folder(Decoy::TempFile, 2).or(folder(Decoy::UnixSocket, 2));
        let code = Self {
            seed,
            planted: Decoy::ALL.iter().enumerate().map(|(bit, decoy)| is_planted(decoy) << bit).sum(),
            expires: invitation.expires?,
            home: folder(Decoy::HomeFile, 1),
            temp: temp.unwrap_or(USUAL_TEMP_FOLDER.into()),
            zone: match invitation.place(Decoy::Dns) {
                Some(Location::Zone(zone)) => Some(zone.clone()),
                _ => None,
            },
        };
        let read_back: Self = code.to_string().parse().ok()?;
        (read_back.invitation().decoys == invitation.decoys).then_some(code)
    }

    /// It lacks the host's name, addresses and namespaces.
    pub fn invitation(&self) -> Invitation {
        let seed = self.seed;
        let planted = Decoy::ALL.into_iter().enumerate().filter(|(bit, _)| (self.planted >> bit) & 1 == 1);
        let decoys = planted.filter_map(|(_, decoy)| {
            let place = match decoy {
                Decoy::TcpAny | Decoy::TcpLoopback | Decoy::UdpAny | Decoy::UdpLoopback => {
                    Location::Port(seed.port(decoy))
                }
                Decoy::UnixSocket | Decoy::TempFile => Location::Path(seed.path_in_temp(&self.temp, decoy)),
                Decoy::HomeFile => Location::Path(seed.path_in_home(self.home.as_ref()?)),
                Decoy::AbstractSocket | Decoy::Process => Location::Name(seed.name()),
                Decoy::Dns => Location::Zone(self.zone.clone()?),
            };
            Some((decoy, (place, digest(seed.secret(decoy).as_bytes()))))
        });
        Invitation {
            machine: "the machine that printed the code".into(),
            is_host: true,
            id: seed.id(),
            token: seed.token(),
            expires: Some(self.expires),
            decoys: decoys.collect_by_insert(),
            ..Invitation::default()
        }
    }

    fn places(&self) -> String {
        let home = self.home.iter().map(|home| format!(",{}", home.display()));
        let is_unusual = self.temp != Path::new(USUAL_TEMP_FOLDER);
        let temp = is_unusual.then(|| format!(",tmp={}", self.temp.display()));
        home.chain(temp).chain(self.zone.iter().map(|zone| format!(",dns={zone}"))).collect()
    }

    /// A mistyped code would look for the decoys where there are none, and find them all shut.
    fn number(&self) -> u128 {
        let fields = (u128::from(self.seed.0) << DECOY_BITS) | u128::from(self.planted);
        let fields = (fields << EXPIRY_BITS) | u128::from(self.expires);
        let sum = Sha256::digest(format!("{fields}{}", self.places()));
        (fields << CHECKSUM_BITS) | u128::from(u16::from_be_bytes([sum[0], sum[1]]) >> (16 - CHECKSUM_BITS))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number();
        for at in 0..LETTERS {
            if at > 0 && at % LETTERS_IN_A_GROUP == 0 {
                out.write_char('-')?;
            }
            let digit = (number >> (5 * (LETTERS - 1 - at))) & 31;
            out.write_char(ALPHABET.as_bytes()[digit as usize].into())?;
        }
        out.write_str(&self.places())
    }
}

impl FromStr for Code {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mistake = || "the code has a typing mistake, or lacks the part after its comma".to_string();
        let mut parts = text.trim().split(',').map(str::trim);
        let letters = parts.next().unwrap_or_default().to_lowercase().replace(['-', ' '], "");
        let letters = letters.replace('o', "0").replace(['i', 'l'], "1");
        let digits: Option<Vec<usize>> = letters.chars().map(|letter| ALPHABET.find(letter)).collect();
        let digits = digits.filter(|digits| digits.len() == LETTERS).ok_or_else(|| {
            format!("this is no file, and not what `probe witness` prints: a code has {LETTERS} letters")
        })?;
        let number = digits.into_iter().fold(0, |number: u128, digit| (number << 5) | digit as u128);
        let field = |shift: usize, bits: usize| ((number >> shift) & ((1 << bits) - 1)) as u64;
        let mut code = Self {
            seed: Seed(field(CHECKSUM_BITS + EXPIRY_BITS + DECOY_BITS, 64)),
            planted: field(CHECKSUM_BITS + EXPIRY_BITS, DECOY_BITS) as u16,
            expires: field(CHECKSUM_BITS, EXPIRY_BITS),
            home: None,
            temp: USUAL_TEMP_FOLDER.into(),
            zone: None,
        };
        for part in parts {
            match part.split_once('=') {
                Some(("tmp", folder)) => code.temp = folder.into(),
                Some(("dns", zone)) => code.zone = Some(parse_name(zone).map_err(|_| mistake())?),
                _ => code.home = Some(part.trim_end_matches('/').into()),
            }
        }
        if code.number() == number { Ok(code) } else { Err(mistake()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(home: &str) -> Code {
        Code {
            seed: Seed(u64::MAX - 77),
            planted: (1 << DECOY_BITS) - 1,
            expires: 1_800_000_000,
            home: Some(home.into()),
            temp: "/var/tmp".into(),
            zone: Some("leak.test".into()),
        }
    }

    #[test]
    fn it_gives_every_decoy_however_it_is_typed() {
        let code = code("/home/me");
        assert_eq!(code.invitation().decoys.len(), Decoy::ALL.len());
        assert_eq!(Code::of(code.seed, &code.invitation()).as_ref(), Some(&code));
        let text = code.to_string();
        let (letters, places) = text.split_at(29);
        assert_eq!(places, ",/home/me,tmp=/var/tmp,dns=leak.test");
        let sloppy = letters.to_uppercase().replace('-', "").replace('0', "O").replace('1', "l");
        assert_eq!(format!(" {sloppy}{places}\r\n").parse(), Ok(code));
    }

    #[test]
    fn a_slip_anywhere_is_refused() {
        let text = code("/home/me").to_string();
        for (at, letter) in text.char_indices() {
            let other = if letter == 'x' { 'y' } else { 'x' };
            let slip = format!("{}{other}{}", &text[..at], &text[at + 1..]);
            assert!(slip.parse::<Code>().is_err() && text[..at].parse::<Code>().is_err(), "{slip}");
        }
    }

    #[test]
    fn there_is_no_code_for_a_place_that_it_cannot_spell() {
        let code = code("/home/a,b");
        assert_eq!(Code::of(code.seed, &code.invitation()), None);
    }
}
