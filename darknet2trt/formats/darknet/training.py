"""The cfg keys that only training or tracking reads, and that therefore earn no warning."""

_EVERY_LAYER = """
    burnin_update clip dont_update dontsave learning_rate onlyforward smooth stopbackward stream
    train_only_bn truth wait_stream
"""
_NET = """
    adam adversarial_lr angle aspect attention augment_speed b1 b2 badlabels_rejection_percentage
    batch blur burn_in center clip contrastive contrastive_color contrastive_jit_flip cutmix decay
    dynamic_minibatch ema_alpha eps equidistant_point exposure flip gamma gaussian_noise hue
    label_smooth_eps learning_rate learning_rate_min loss_scale max_batches max_chart_loss max_crop
    max_epochs max_ratio min_crop min_ratio mixup momentum mosaic mosaic_bound notruth
    num_sigmas_reject_badlabels optimized_memory policy power random resize_step saturation scale
    scales seen seq_scales sequential_subdivisions sgdr_cycle sgdr_mult show_receptive_field step
    steps subdivisions time_steps track try_fix_nan unsupervised use_cuda_graph
    weights_reject_freq workspace_size_limit_mb
"""
_HEAD = """
    absolute beta1 bias_match class_scale cls_normalizer coord_scale counters_per_class
    delta_normalizer dets_for_show dets_for_track embedding_layer focal_loss forced ignore_thresh
    iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps log map mask_scale
    max max_delta noobject_scale obj_normalizer object_scale objectness_smooth random reorg rescore
    resize show_details sim_thresh sqrt thresh track_ciou_norm track_history_size truth_thresh
    uc_normalizer
"""
_BY_SECTION = {
    "contrastive": "classes cls_normalizer contrastive_neg_max max_delta temperature yolo_layer",
    "convolutional": """
        angle assisted_excitation dot grad_centr reverse rotate stretch stretch_sway sway
    """,
    "cost": "noobj ratio scale thresh type",
    "crop": "angle exposure flip saturation shift",
    "dropout": "dropblock dropblock_size_abs dropblock_size_rel probability",
    "implicit": "mean std",
    "softmax": "noloss",
    **dict.fromkeys(("yolo", "Gaussian_yolo", "region", "detection"), _HEAD),
}


def training_keys(section: str) -> frozenset[str]:
    """`section` is `net`, or a record's `section`."""
    keys = _NET if section == "net" else f"{_EVERY_LAYER} {_BY_SECTION.get(section, '')}"
    return frozenset(keys.split())
