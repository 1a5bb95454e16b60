//! Several buffers as one vectored write.

use bytes::Bytes;
use smallvec::SmallVec;

/// The kernel's limit on the buffers of one call.
const MAX_BUFFERS: usize = libc::UIO_MAXIOV as usize;

/// Boxed, so that the addresses in it hold while it moves.
pub(super) struct Gather {
    pub vectors: SmallVec<[libc::iovec; 4]>,
    /// For a socket. It points to `vectors`.
    pub message: libc::msghdr,
    _buffers: SmallVec<[Bytes; 4]>,
}

impl Gather {
    /// The bytes of `buffers` from `skip` on, as many as one call takes.
    pub fn new(buffers: &[Bytes], mut skip: usize) -> Box<Self> {
        let unsent = buffers.iter().filter_map(|buffer| {
            let skipped = skip.min(buffer.len());
            skip -= skipped;
            (skipped < buffer.len()).then(|| buffer.slice(skipped..))
        });
        let buffers: SmallVec<_> = unsent.take(MAX_BUFFERS).collect();
        let vector =
            |buffer: &Bytes| libc::iovec { iov_base: buffer.as_ptr().cast_mut().cast(), iov_len: buffer.len() };
        // SAFETY: `msghdr` is integers and pointers, for which zeros mean no address and no control data.
        let message = unsafe { std::mem::zeroed() };
        let mut gather = Box::new(Self { vectors: buffers.iter().map(vector).collect(), message, _buffers: buffers });
        gather.message.msg_iov = gather.vectors.as_mut_ptr();
        gather.message.msg_iovlen = gather.vectors.len() as _;
        gather
    }
}
