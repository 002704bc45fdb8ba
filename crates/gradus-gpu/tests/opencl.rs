//! A fixed sample of the backend suite. The `suite` example runs any amount of it.

mod support;

use gradus_backend_suite::Suite;
use gradus_gpu::GpuBackend;

#[test]
fn opencl_agrees_with_the_reference() {
    let Some(backend) = support::or_skip(GpuBackend::opencl(0)) else { return };
    let report = Suite::new(&backend).rounds(1).run().unwrap();
    let declined: Vec<_> = report.kinds().filter(|kind| report.ran(kind) == 0).collect();
    // Factorizations run on the host, an LSTM by its definition, and gathers join scatters only on the CPU.
    assert!(
        declined.iter().all(|kind| ["Linalg", "Lstm", "LstmGrad", "GatherScatter"].contains(kind)),
        "{report}"
    );
}
