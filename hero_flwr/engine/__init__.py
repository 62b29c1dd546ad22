"""One ServerApp and one ClientApp, and what moves messages between them."""
