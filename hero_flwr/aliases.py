"""Released names that have moved or been renamed, and the import hook that keeps the old ones working.

An old name gives the same object as the new one, and nothing is imported until it is asked for.
All paths in the tables start below `hero_flwr`.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MODULES: dict[str, str] = {
    # methods, strategies, clients and training
    "clients.adapting": "clients.families.adapters",
    "clients.data_free": "clients.families.data_free",
    "clients.graph_replay": "clients.families.graph_replay",
    "clients.mutual": "clients.families.mutual_learning",
    "clients.prototyping": "clients.families.proxy",
    "clients.taught": "clients.families.distillation",
    "methods.adapting": "methods.families.adapter_settings",
    "methods.data_free": "methods.families.data_free_settings",
    "strategies.data_free": "strategies.families.data_free",
    "strategies.fitting": "strategies.families.server_training",
    "strategies.holding": "strategies.families.memory_limit",
    "strategies.proxy": "strategies.families.proxy",
    "strategies.teaching": "strategies.families.distillation",
    "strategies.updates": "strategies.families.updates",
    "training.acgan": "methods.fedcil.acgan",
    "training.adapters": "methods.families.adapters",
    "training.anchor_files": "methods.lander.anchor_files",
    "training.anchored_synthesis": "methods.lander.anchored_synthesis",
    "training.anchors": "methods.lander.anchors",
    "training.blending": "methods.fedala.local_aggregation",
    "training.class_gradients": "methods.power.class_gradients",
    "training.coarsening": "methods.motion.coarsening",
    "training.compression": "methods.fedkd.svd_compression",
    "training.conv_generators": "methods.families.conv_generators",
    "training.coverage": "methods.power.coverage",
    "training.decomposition": "methods.fedweit.decomposition",
    "training.diffusers_generators": "methods.fedktl.diffusers_generators",
    "training.etf": "methods.fedktl.etf",
    "training.feature_alignment": "methods.fedas.feature_alignment",
    "training.feature_bias": "methods.feddbe.feature_bias",
    "training.flows": "methods.affcl.flow",
    "training.frequencies": "methods.pfedmxf.frequencies",
    "training.gradient_correction": "methods.fedagc.gradient_correction",
    "training.gradient_inversion": "methods.families.gradient_inversion",
    "training.gradient_matching": "methods.families.gradient_matching",
    "training.group_model": "methods.tagfed.group_model",
    "training.hub": "models.hub",
    "training.hypergradients": "methods.fedl2p.hypergradients",
    "training.image_generators": "methods.fedktl.image_generators",
    "training.incremental_lora": "methods.pilora.incremental_lora",
    "training.input_statistics": "methods.fedl2p.input_statistics",
    "training.inversion": "methods.mfcl.model_inversion",
    "training.layer_outputs": "methods.tagfed.layer_outputs",
    "training.lookahead": "methods.fedl2g.lookahead",
    "training.meta_nets": "methods.fedl2p.meta_nets",
    "training.meta_synthesis": "methods.target.meta_synthesis",
    "training.mixed_norms": "methods.fedl2p.mixed_norms",
    "training.mmd": "methods.fedktl.mmd",
    "training.navigation": "methods.can.expert_synthesis",
    "training.node_scores": "methods.motion.node_scores",
    "training.pool": "methods.families.image_pool",
    "training.reservoir": "methods.motion.reservoir",
    "training.rotations": "methods.fedcbdr.orthogonal_masks",
    "training.submodels": "methods.tagfed.submodels",
    "training.subspaces": "methods.fot.subspaces",
    "training.synaptic": "methods.fedssi.synaptic_intelligence",
    "training.synthesis": "methods.families.synthesis",
    "training.tail_anchors": "methods.fedta.tail_anchors",
    "training.text_encoders": "methods.lander.text_encoders",
    "training.uncertainty": "methods.ofcl.uncertainty",
    "training.views": "methods.ofcl.augmentations",
    # datasets and streams
    "datasets.ag_news": "datasets.builtin.ag_news",
    "datasets.camelyon17": "datasets.builtin.camelyon17",
    "datasets.cifar": "datasets.builtin.cifar",
    "datasets.contents": "datasets.io.file_index",
    "datasets.cora": "datasets.builtin.cora",
    "datasets.covidx": "datasets.builtin.covidx",
    "datasets.decoded": "datasets.io.decoded_images",
    "datasets.digits": "datasets.builtin.digits",
    "datasets.domainnet": "datasets.builtin.domainnet",
    "datasets.download": "datasets.io.download",
    "datasets.flowers102": "datasets.builtin.flowers102",
    "datasets.folder": "datasets.own.folder",
    "datasets.har": "datasets.builtin.har",
    "datasets.imagenet": "datasets.builtin.imagenet",
    "datasets.images": "datasets.io.images",
    "datasets.kvasir": "datasets.builtin.kvasir",
    "datasets.listings": "datasets.io.listings",
    "datasets.matlab": "datasets.io.matlab",
    "datasets.mnist": "datasets.builtin.mnist",
    "datasets.mnist_domains": "datasets.builtin.mnist_domains",
    "datasets.npz": "datasets.own.npz",
    "datasets.ogb_molecules": "datasets.builtin.ogb_molecules",
    "datasets.pacs": "datasets.builtin.pacs",
    "datasets.pamap2": "datasets.builtin.pamap2",
    "datasets.pfllib": "datasets.own.pfllib",
    "datasets.pickles": "datasets.io.pickles",
    "datasets.progress": "datasets.io.progress",
    "datasets.shakespeare": "datasets.builtin.shakespeare",
    "datasets.smiles": "datasets.own.smiles",
    "datasets.sources": "datasets.io.archives",
    "datasets.store": "datasets.cache",
    "datasets.synsets": "datasets.builtin.synsets",
    "datasets.table": "datasets.own.table",
    "datasets.table_features": "datasets.own.table_features",
    "datasets.table_numbers": "datasets.own.table_numbers",
    "datasets.table_options": "datasets.own.table_options",
    "datasets.table_sheet": "datasets.own.table_sheet",
    "datasets.text_files": "datasets.io.text_files",
    "datasets.thucnews": "datasets.builtin.thucnews",
    "datasets.tinyimagenet": "datasets.builtin.tinyimagenet",
    # engine, deployment and sweeps
    "deployment.rehearsal": "deployment.dry_run",
    "deployment.site": "deployment.supernode",
    "engine.allocator": "engine.common.allocator",
    "engine.assay_scores": "engine.client.assay_scores",
    "engine.board": "engine.server.tensorboard_log",
    "engine.client_state": "engine.client.state",
    "engine.compatibility": "engine.server.compatibility",
    "engine.delivery": "engine.server.delivery",
    "engine.failures": "engine.common.failures",
    "engine.folder": "engine.common.folder",
    "engine.inprocess": "engine.backends.inprocess",
    "engine.job": "engine.common.job",
    "engine.journal": "engine.server.journal",
    "engine.link": "engine.server.link",
    "engine.loop": "engine.server.rounds",
    "engine.messenger": "engine.server.messenger",
    "engine.meter": "engine.server.meter",
    "engine.node": "engine.client.node",
    "engine.own_data": "engine.common.own_data",
    "engine.protocol": "engine.common.protocol",
    "engine.ray_cluster": "engine.backends.ray_cluster",
    "engine.resources": "engine.backends.resources",
    "engine.simulation": "engine.backends.simulation",
    "engine.site": "engine.client.site",
    "engine.site_file": "engine.client.site_file",
    "engine.usage": "engine.common.usage",
}
"""A module's old path, and its path now."""

NAMES: dict[str, dict[str, str]] = {
    # methods, strategies, clients and training
    "clients.families.adapters": {"AdaptingClient": "clients.families.adapters:AdapterClient"},
    "clients.families.distillation": {"TaughtClient": "clients.families.distillation:DistillationClient"},
    "clients.families.proxy": {
        "relative_to_group": "methods.families.weighted_losses:relative_to_group",
        "binary_cross_entropy": "methods.families.weighted_losses:binary_cross_entropy",
        "PrototypingClient": "clients.families.proxy:ProxyClient",
    },
    "clients.fedcil": {"consistency": "methods.fedcil.acgan:consistency"},
    "clients.fedmrl": {"Fused": "methods.fedmrl.fusion:FusedModel"},
    "clients.lander": {"balance": "methods.lander.losses:balance"},
    "methods.families.adapters": {"Adapted": "methods.families.adapters:AdapterClassifier"},
    "methods.families.conv_generators": {
        "input_generator": "methods.mfcl.model_inversion:input_generator",
        "NoisyLayer": "methods.lander.anchored_synthesis:NoisyLayer",
    },
    "methods.families.gradient_matching": {"Matching": "methods.families.gradient_matching:GradientMatching"},
    "methods.families.image_pool": {"Stretch": "methods.families.image_pool:PixelsToInputs"},
    "methods.fedcil.acgan": {"statistics_held": "methods.fedcil.acgan:frozen_running_statistics"},
    "methods.fedgh": {"PrototypeFittingSettings": "methods.families.prototype_settings:PrototypeTrainingSettings"},
    "methods.fedl2g.lookahead": {"twice_differentiable": "training.differentiation:twice_differentiable"},
    "methods.fedta.tail_anchors": {
        "Prompted": "methods.fedta.tail_anchors:PromptedModel",
        "Tail": "methods.fedta.tail_anchors:TailAnchors",
        "NearestAnchored": "methods.fedta.tail_anchors:NearestAnchoredPrototype",
    },
    "methods.fml": {"MutualSettings": "methods.families.mutual_settings:MutualSettings"},
    "methods.glfc": {
        "CODE": "methods.families.proxy_settings:CODE",
        "ProxySettings": "methods.families.proxy_settings:ProxySettings",
    },
    "methods.mfcl.model_inversion": {"Inversion": "methods.mfcl.model_inversion:ModelInversion"},
    "methods.motion.coarsening": {"Merge": "methods.motion.coarsening:NodeMerge"},
    "methods.power.class_gradients": {"GradientCode": "methods.power.class_gradients:GradientEncoder"},
    "methods.refed_plus": {"global_pull": "methods.families.global_pull:global_pull"},
    "methods.tagfed.submodels": {
        "weight_matrices": "methods.families.task_networks:weight_matrices",
        "Ensemble": "methods.families.task_networks:Ensemble",
    },
    "strategies.families.data_free": {
        "InvertingFedAvg": "strategies.families.data_free:DataFreeFedAvg",
        "RangedFedAvg": "strategies.families.data_free:InputRangeFedAvg",
    },
    "strategies.families.distillation": {"TeachingFedAvg": "strategies.families.distillation:DistillationFedAvg"},
    "strategies.families.server_training": {
        "Fitting": "strategies.families.server_training:ServerTraining",
        "PrototypeFitting": "strategies.families.server_training:PrototypeTraining",
    },
    "strategies.families.updates": {"ComparingFedAvg": "strategies.families.updates:UpdateVectorFedAvg"},
    "strategies.fedcbdr": {
        "RANK_TOLERANCE": "methods.fedcbdr.leverage:RANK_TOLERANCE",
        "left_singular_blocks": "methods.fedcbdr.leverage:left_singular_blocks",
        "draw": "methods.fedcbdr.leverage:draw",
    },
    "strategies.fedtgp": {
        "widest_gap": "methods.fedtgp.margin:widest_gap",
        "margin_loss": "methods.fedtgp.margin:margin_loss",
    },
    "strategies.lga": {
        "MAX_REDRAWS": "methods.lga.feature_noise:MAX_REDRAWS",
        "bounded_noise": "methods.lga.feature_noise:bounded_noise",
    },
    "strategies.motion": {"merged": "methods.motion.update_merging:merged"},
    "training.layers": {
        "narrowed": "methods.fedmrl.fusion:narrowed",
        "FeatureGenerator": "methods.fedgen.feature_generator:FeatureGenerator",
    },
    "training.losses": {"bounding_loss": "methods.lander.losses:bounding_loss"},
    "training.optimizers": {"Together": "training.optimizers:CombinedOptimizer"},
    "training.sample_gradients": {
        "differentiable_in_evaluation": "training.differentiation:differentiable_in_evaluation"
    },
    "deployment.gateway": {"STRANGER_SECONDS": "deployment.relay:STRANGER_SECONDS"},
    "engine.client.node": {
        "open_site": "engine.client.own_site:open_site",
        "own_model": "engine.client.own_site:own_model",
    },
    # datasets and streams
    "datasets": {
        "download": "datasets.io:download",
        "progress": "datasets.io:progress",
        "sources": "datasets.io:archives",
        "store": "datasets:cache",
    },
    "datasets.io.decoded_images": {"Decoded": "datasets.io.decoded_images:DecodedImages"},
    "datasets.io.file_index": {
        "Contents": "datasets.io.file_index:FileIndex",
        "listed": "datasets.io.file_index:look_up_all",
    },
    "datasets.io.progress": {"counted": "datasets.io.progress:with_progress"},
    "datasets.names": {"naturally": "datasets.names:natural_sorted"},
    "datasets.own.table": {"spelled_alike": "datasets.own.table:unify_spellings"},
    "models.frozen": {"Choice": "models.frozen:FrozenViTSpec"},
    "streams": {"Samples": "streams.loader:RawShard"},
    "streams.dirichlet": {"deal": "streams.dirichlet:partition"},
    "streams.loader": {"Samples": "streams.loader:RawShard"},
    "streams.molecules": {"StandIn": "streams.molecules:PseudoLabelled", "stand_in": "streams.molecules:pseudo_label"},
    # engine, deployment and sweeps
    "engine.runner": {
        "with_tensorboard": "engine.runner:with_trackers",
        "conduct": "engine.runner:execute",
        "rehearse": "engine.dry_run:disk_needed",
        "run_on_grid": "engine.flwr_run:run_on_grid",
    },
    "sweeps.preparation": {"rehearse_all": "sweeps.preparation:dry_run_all"},
}
"""By a module's path now: each name that it had, and the `module:name` that has taken its place."""

MEMBERS: dict[str, dict[str, dict[str, str]]] = {
    # methods, strategies, clients and training
    "clients.affcl": {"AFFCLClient": {"rehearsed": "teacher_columns"}},
    "clients.families.proxy": {"ProxyClient": {"taught_loss": "loss_with_teacher"}},
    "clients.feddbe": {"FedDBEClient": {"agreed": "consensus_mean"}},
    "clients.fedgen": {"FedGenClient": {"taught": "generated_columns"}},
    "strategies.families.data_free": {"PoolFedAvg": {"ingredients": "synthesis_arguments"}},
    "strategies.families.distillation": {
        "DistillationFedAvg": {"lesson": "teacher_carriers", "prepare_lesson": "prepare_teacher"},
    },
    "strategies.feddbe": {"FedDBE": {"agreed": "consensus_mean"}},
    "strategies.power": {"Power": {"trust": "teacher_weights"}},
    "strategies.tagfed": {"TagFed": {"teach": "train_group_model"}},
    # datasets and streams
    # engine, deployment and sweeps
}
"""By module and class, as they are named now: the old name of each renamed method or attribute, and its new name.

An entry holds for every subclass too. The old name can be read, called and assigned on an instance, and overridden
in the body of a subclass. To replace a method on a class that already exists, assign to its new name.
"""

_PACKAGE = "hero_flwr."


def migrated(instance: object, state: Mapping[str, Any]) -> dict[str, Any]:
    """`state`, which holds attributes of `instance` by name, with each old name replaced by the new one."""
    members = ((old, member) for cls in type(instance).__mro__ for old, member in vars(cls).items())
    new_names = {old: member.new for old, member in members if isinstance(member, _OldMember)}
    return {new_names.get(name, name): value for name, value in state.items()}


class _OldMember:
    """Stands under a member's old name in the class `cls`, and passes every use on to the new name."""

    def __init__(self, cls: type, old: str, new: str) -> None:
        self.cls, self.old, self.new = cls, old, new

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return getattr(self.cls, self.new)
        classes = type(instance).__mro__
        below = classes[: classes.index(self.cls)]
        # If a subclass has the old name too, only its `super()` can have led here, and must not be led back to it.
        through_super = any(self.old in vars(cls) for cls in below)
        return getattr(super(below[-1], instance) if through_super else instance, self.new)

    def __set__(self, instance: Any, value: Any) -> None:
        setattr(instance, self.new, value)

    def __delete__(self, instance: Any) -> None:
        delattr(instance, self.new)


def _link_members(cls: type, names: Mapping[str, str]) -> None:
    """Where `cls` or a mixin of it overrides a member under either name, make that override answer to both."""
    for old, new in names.items():
        nearest: Mapping[str, Any] = next(
            (vars(base) for base in cls.__mro__ if old in vars(base) or new in vars(base)), {}
        )
        if old in nearest and new not in nearest and not isinstance(nearest[old], _OldMember):
            setattr(cls, new, nearest[old])
        elif old in nearest:
            continue
        setattr(cls, old, _OldMember(cls, old, new))


def _keep_old_members(base: Any, names: Mapping[str, str]) -> None:
    """Link the names in `base`, in the subclasses that it has, and in those that are yet to be defined."""
    own = vars(base).get("__init_subclass__")

    def init_subclass(cls: type, /, **options: Any) -> None:
        (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**options)
        _link_members(cls, names)

    base.__init_subclass__ = classmethod(init_subclass)
    classes = [base]
    for cls in classes:
        _link_members(cls, names)
        classes += cls.__subclasses__()


class _Moved(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_PACKAGE + MODULES[module.__name__.removeprefix(_PACKAGE)])


class _WithOldNames(Loader):
    """Loads a module as usual, and lets it and its classes answer for the names that they no longer define."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        below = module.__name__.removeprefix(_PACKAGE)
        names = NAMES.get(below, {})
        for class_name, members in MEMBERS.get(below, {}).items():
            _keep_old_members(getattr(module, class_name), members)

        def old_name(name: str) -> Any:
            if name not in names:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            path, _, new_name = names[name].partition(":")
            return getattr(import_module(_PACKAGE + path), new_name)

        vars(module)["__getattr__"] = old_name


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        below = name.removeprefix(_PACKAGE) if name.startswith(_PACKAGE) else None
        if below in MODULES:
            return ModuleSpec(name, _Moved())
        for finder in sys.meta_path if below in NAMES or below in MEMBERS else ():
            if not isinstance(finder, _Finder) and (spec := finder.find_spec(name, path, target)):
                spec.loader = _WithOldNames(spec.loader)
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
