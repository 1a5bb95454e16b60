//! `cluster.id`, which Kafka takes when a directory is formatted.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::NO_PAD},
};
use uuid::Uuid;

use super::ConfigError;

const MAX_BYTES: usize = 249;
/// Ids in wide use have bits set past their 128th, which Java ignores.
const BASE64: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true));
const FNV_OFFSET_BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
const FNV_PRIME: u128 = 0x0100_0000_0000_0000_0000_013b;

pub(super) struct ClusterId {
    /// The metadata log stores this id, and clients are shown the text.
    pub id: Uuid,
    pub text: String,
}

impl ClusterId {
    /// Kafka takes any text, so one that is no UUID in base64 stands for its hash. The hash is stored, and must never change.
    pub fn parse(text: &str) -> Result<Option<Self>, ConfigError> {
        if text.len() > MAX_BYTES {
            return Err(ConfigError::new("cluster.id", format!("must be at most {MAX_BYTES} bytes long")));
        }
        // The nil id means that a cluster has none yet.
        let decoded =
            BASE64.decode(text).ok().and_then(|bytes| Uuid::from_slice(&bytes).ok()).filter(|id| !id.is_nil());
        let id = decoded.unwrap_or_else(|| Uuid::from_u128(fnv_1a(text)));
        Ok((!text.is_empty()).then(|| Self { id, text: text.to_owned() }))
    }
}

fn fnv_1a(text: &str) -> u128 {
    text.bytes().fold(FNV_OFFSET_BASIS, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(FNV_PRIME))
}

#[cfg(test)]
mod tests {
    use logwheel_storage::encode_id;

    use super::*;

    #[test]
    fn any_text_has_one_id_for_good() {
        let id = |text| ClusterId::parse(text).unwrap().unwrap().id;
        assert_eq!(encode_id(id("4L6g3nShT-eMCtK--X86sw")), "4L6g3nShT-eMCtK--X86sw");
        assert_eq!(encode_id(id("MkU3OEVBNTcwNTJENDM2Qk")), "MkU3OEVBNTcwNTJENDM2Qg");
        assert_eq!(id("a").as_u128(), 0xd228_cb69_6f1a_8caf_7891_2b70_4e4a_8964);
        assert!(!id("AAAAAAAAAAAAAAAAAAAAAA").is_nil());
        assert!(ClusterId::parse("").unwrap().is_none() && ClusterId::parse(&"a".repeat(250)).is_err());
    }
}
