"""What test modules share: clients, fake services and fixtures."""
