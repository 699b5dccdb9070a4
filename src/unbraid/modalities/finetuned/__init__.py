"""Pictures whose encoder is a pretrained ResNet that trains on."""
