"""What papers call the flags and their values. Any other is written with spaces for its _."""

# The name of an option in a sentence.
OPTIONS = {
    "data": "data set",
    "num_clients": "number of clients",
    "dirichlet_alpha": "Dirichlet concentration",
    "shift_rotation": "largest rotation in degrees",
    "client_epochs_per_round": "local epochs",
    "client_steps_per_round": "local steps",
    "client_batch_size": "batch size",
    "client_dropout_rate": "client dropout",
    "total_rounds": "rounds",
    "lora_rank": "LoRA rank",
    "lora_alpha": "LoRA alpha",
    "lora_layers": "LoRA layers",
    "attacker_fraction": "share of attackers",
    "target_epsilon": "privacy budget",
    "update_clip": "clipping norm",
    "top_k_fraction": "top-k share",
    "overselect": "over-selection",
    "round_deadline_s": "deadline in seconds",
    "experiment_name": "run",
    **{
        f"{side}_{flag}": f"{side} {name}"
        for side in ("client", "server")
        for flag, name in (("beta_1", "β₁"), ("beta_2", "β₂"), ("epsilon", "ε"))
    },
}

SYMBOLS = {
    "dirichlet_alpha": "\N{GREEK SMALL LETTER ALPHA}",
    "client_epochs_per_round": "E",
    "client_batch_size": "B",
    "proximal_strength": "μ",
    "ditto_strength": "λ",
    "noise_multiplier": "z",
    "target_epsilon": "ε",
    "privacy_delta": "δ",
}

# What it means to leave an option out.
WITHOUT = {
    "attacker_fraction": "no attack",
    "noise_multiplier": "no noise",
    "target_epsilon": "no privacy",
    "update_clip": "no clipping",
    "quantization_bits": "no quantization",
    "top_k_fraction": "no top-k",
    "round_deadline_s": "no deadline",
    "lora_rank": "no LoRA",
}

_OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adagrad": "Adagrad", "yogi": "Yogi"}

VALUES = {
    "algorithm": {
        "fedavg": "FedAvg",
        "fedsgd": "FedSGD",
        "fedavgm": "FedAvgM",
        "fedadam": "FedAdam",
        "fedadagrad": "FedAdagrad",
        "fedyogi": "FedYogi",
        "fedprox": "FedProx",
        "fednova": "FedNova",
        "scaffold": "SCAFFOLD",
        "feddyn": "FedDyn",
        "moon": "MOON",
        "fedper": "FedPer",
        "fedrep": "FedRep",
        "fedbn": "FedBN",
        "ditto": "Ditto",
        "apfl": "APFL",
        "pfedme": "pFedMe",
        "fedbuff": "FedBuff",
        "fedasync": "FedAsync",
        "centralized": "Centralized",
        "local_only": "Local only",
    },
    "data": {
        "mnist": "MNIST",
        "fashion_mnist": "Fashion-MNIST",
        "emnist": "EMNIST",
        "cifar10": "CIFAR-10",
        "cifar100": "CIFAR-100",
        "shakespeare": "Shakespeare",
        "heart_disease": "Heart Disease",
        "parkinsons": "Parkinsons Telemonitoring",
    },
    "model": {
        "2nn": "2NN",
        "cnn": "CNN",
        "fedavg_cnn": "FedAvg CNN",
        "pfllib_cnn": "PFLlib CNN",
        "resnet18": "ResNet-18",
        "lstm": "LSTM",
        "gru": "GRU",
        "rnn": "RNN",
        "vae": "VAE",
        "bag_of_words": "bag-of-words",
    },
    "partition": {"natural": "Natural", "iid": "IID", "shards": "Shards", "dirichlet": "Dirichlet"},
    "aggregator": {
        "mean": "Mean",
        "median": "Median",
        "trimmed_mean": "Trimmed mean",
        "krum": "Krum",
        "multi_krum": "Multi-Krum",
        "geometric_median": "Geometric median",
    },
    "attack": {
        "sign_flip": "Sign flip",
        "label_flip": "Label flip",
        "backdoor": "Backdoor",
        "little_is_enough": "A little is enough",
    },
    "selection": {"by_size": "by size", "power_of_choice": "Power-of-Choice", "oort": "Oort"},
    "client_profiles": {"lognormal": "log-normal", "pareto": "Pareto"},
    "client_optimizer": _OPTIMIZERS,
    "server_optimizer": _OPTIMIZERS,
}
