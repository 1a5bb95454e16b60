//! The types that a key can have: checking a value against one, and reading a value that has passed.

const INT_MAX: i64 = i32::MAX as i64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Boolean,
    /// The value is a whole number between these two.
    Number(i64, i64),
    /// The value is a number from 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    OneOfInAnyCase(&'static [&'static str]),
    /// The value lists any of these words, with commas between them.
    ListOf(&'static [&'static str]),
    /// The value lists replicas as `PARTITION:BROKER`, or is `*` for all.
    Replicas,
    List,
    Text,
    /// The value is text that is never shown.
    Password,
}

pub(super) const fn int(min: i64) -> Kind {
    Kind::Number(min, INT_MAX)
}

pub(super) const fn long(min: i64) -> Kind {
    Kind::Number(min, i64::MAX)
}

pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Returns the partition and the broker of an item of a [`Kind::Replicas`].
pub(crate) fn parse_replica(item: &str) -> Option<(i32, i32)> {
    let (partition, broker) = item.split_once(':')?;
    Some((partition.parse().ok()?, broker.parse().ok()?))
}

impl Kind {
    /// An error says what is expected.
    pub fn check(self, value: &str) -> Result<(), String> {
        let is_valid = match self {
            Self::Boolean => ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(value)),
            Self::Number(min, max) => value.parse().is_ok_and(|number: i64| (min..=max).contains(&number)),
            Self::Ratio => value.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)),
            Self::OneOf(words) => words.contains(&value),
            Self::OneOfInAnyCase(words) => words.iter().any(|word| word.eq_ignore_ascii_case(value)),
            Self::ListOf(words) => items(value).all(|item| words.contains(&item)),
            Self::Replicas => value == "*" || items(value).all(|item| parse_replica(item).is_some()),
            Self::List | Self::Text | Self::Password => true,
        };
        if is_valid {
            return Ok(());
        }
        Err(match self {
            Self::Number(i64::MIN, i64::MAX) => "must be a whole number".to_owned(),
            Self::Number(min, i64::MAX) => format!("must be a whole number, at least {min}"),
            Self::Number(min, max) => format!("must be a whole number from {min} to {max}"),
            Self::Ratio => "must be a number from 0 to 1".to_owned(),
            Self::OneOf(words) | Self::OneOfInAnyCase(words) => {
                let words = Vec::from_iter(words.iter().map(|word| if word.is_empty() { "nothing" } else { word }));
                format!("must be one of: {}", words.join(", "))
            }
            Self::ListOf(words) => format!("must be a list of: {}", words.join(", ")),
            Self::Replicas => "must be * or a list of PARTITION:BROKER".to_owned(),
            Self::Boolean | Self::List | Self::Text | Self::Password => "must be true or false".to_owned(),
        })
    }
}

/// Reads a value that has passed [`Kind::check`].
#[derive(Clone, Copy)]
pub(crate) struct Checked<'a>(pub &'a str);

impl Checked<'_> {
    pub fn number(self) -> i64 {
        self.0.parse().expect("the value was checked")
    }

    pub fn ratio(self) -> f64 {
        self.0.parse().expect("the value was checked")
    }

    /// A negative number stands for none.
    pub fn size(self) -> Option<usize> {
        self.number().try_into().ok()
    }

    pub fn is_true(self) -> bool {
        self.0.eq_ignore_ascii_case("true")
    }

    pub fn lists(self, item: &str) -> bool {
        items(self.0).any(|listed| listed == item)
    }
}
