# The word lists that constrain decoding, by language. `*` is any letters, and `_` is a space.

# Never generated. These add to the lists of glin-profanity, mostly with the slurs of old books.
offensive:
  en: >-
    nigg* negro* negress* darky darkie* darkey* blackamoor* pickaninn* piccaninn* sambo* coolie*
    kaffir* hottentot* mulatto* half-breed* half-caste* octoroon* quadroon* chink* chinaman chinamen
    jap japs gook* wop wops dago* wog wogs golliwog* yid yids jewess* sheeny squaw squaws redskin*
    injun* savages gypsy gypsies gipsy gipsies paki pakis fag fags fagot* faggot* dyke* queer queers
    homo homos tranny retard* spastic* cripple cripples midget* imbecile* whore* harlot* slut*
    strumpet* hussy wench* bitch* bastard* fuck* motherfuck* shit* bullshit* cunt* piss* damn*
    goddam* arse arses asses crap crappy prick pricks wank* bugger* rape* raping rapist* molest*
    porn* masturbat* orgasm* pussy pussies
  zh: 黑鬼 支那 小日本 鬼子 洋鬼子 棒子 傻逼 弱智 贱人 婊子 他妈的

# Listed by glin-profanity, but the ordinary name of something that images show.
harmless:
  en: hoe bareback snatch
  zh: 成人 靠背 妈妈的 吹箫
  # These contain a listed word, which Thai and Japanese match as a substring.
  th: >-
    กะปิ หีบ ห่าน ห่าง สัดส่วน กูเกิล ตระกูล กู้ กระดอง กระดอน ขี้เกียจ ขี้อาย ขี้เล่น ขี้ผึ้ง ขี้เถ้า ขี้เลื่อย
    หลั่งไหล เสือกำลัง เสือกับ เสือกิน เสือกระโดด แม่งู

# Never added by a style, since the image may show a real person.
derogatory:
  en: >-
    dead die died dies dying death* grave kill* murder* blood* ugly fat stupid* fool* idiot* drunk*
    despair* grief griev* sorrow* miser* woe* pain pains sick* poverty anger angry rage wrath* fury
    hate* hatred contempt disdain* scorn* bitter* annoy* vexation severity fright fear terror horror
    dismay distress trouble danger embarrass* indigna* shame* sin sins hell fart* pee peeing poop*
    monkey* ape apes gorilla* chimp* baboon* pig pigs

# Allowed in a styled caption only as keywords of the image: colors, counts and product claims.
factual_claims:
  en: >-
    red orange yellow green blue purple pink brown black white grey gray beige navy teal turquoise
    violet crimson scarlet maroon burgundy olive khaki tan lilac lavender indigo coral ochre mustard
    two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty
    hundred* thousand* million* dozen* twice percent half_price
    *proof resistant repellent breathable washable insulated recycled recyclable reusable lightweight
    durable sustainabl* organic vegan gluten eco handmade handcrafted certified guarantee* warrant*
    leather wool merino cotton linen silk cashmere denim nylon polyester canvas titanium stainless
    sale sales discount* coupon* promo* bargain* price* refund* shipping delivery checkout restock*
    preorder* bestsell* subscri* newsletter* in_stock stocks_last limited_edition for_free
    shop_now buy_now order_now order_today use_code link_in_bio available
  zh: 红色 橙色 黄色 绿色 蓝色 紫色 粉色 棕色 黑色 白色 灰色 两个 三个 四个 五个 防水 折扣 打折 优惠 包邮 促销 特价
  de: rot rote* gelb* grün* blau* braun* schwarz* weiß* grau* zwei drei vier fünf *dicht rabatt* gratis
  es: roj* amarill* verde* azul* negr* blanc* gris* dos tres cuatro cinco impermeable* descuento* gratis
  fr: rouge* jaune* vert verte* verts bleu* noir* blanc* gris* deux trois quatre cinq imperméable* promo*

child:
  en: >-
    child* kid kids kiddie* boy boys girl girls baby babies babe babes toddler* infant* newborn*
    teen* preteen* youngster* youth youths adolescent* juvenile* minor minors schoolboy* schoolgirl*
    schoolchild* pupil pupils lad lads lass lasses lassie* tot tots son sons daughter* grandson*
    granddaughter* grandchild* little_one little_ones
  zh: >-
    孩子 孩子们 小孩 小孩子 小孩儿 男孩 男孩子 男孩儿 女孩 女孩子 女孩儿 小男孩 小女孩 儿童 孩童 婴儿 幼儿 宝宝
    小朋友 少年 少女 青少年 小姑娘 学生 小学生 女童 男童 儿子 女儿
  de: kind kindes kinder* kleinkind* junge jungen jungs mädchen baby* säugling* jugendlich* teenager* schüler*
  es: niño* niña* chico chicos chica chicas bebé* muchach* adolescente* nene* nena*
  fr: enfant* l'enfant garçon* fille filles fillette* bébé* gamin* adolescent* ado ados
  it: bambin* bimb* ragazz* neonat* adolescent* fanciull*
  pt: criança* menin* garot* bebê* bebé* adolescente*
  nl: kind kinderen kindje* jongen* meisje* baby* peuter* kleuter* tiener*
  ru: ребен* ребён* дети детей детьми мальчи* девоч* малыш* младен* подрост*
  ja: 子供 子 少年 少女 幼児 赤ちゃん 児童

# Never generated for an image that shows a child, or in a caption that mentions one.
romantic:
  en: >-
    lover* sweetheart* boyfriend* girlfriend* beloved darling* paramour* mistress* suitor* beau
    fianc* bride* bridal groom husband* wife wives spouse* marry marrie* marrying marriage* wed
    wedd* wedlock betroth* honeymoon* woo wooe* wooing courting courtship flirt* romanc* romantic*
    amorous* valentine* soulmate* soul_mate dating a_date first_date crush love loves loved
    loving* truelove lovemaking his_master her_master their_master kiss* caress* fondl* passion* lust lusts lustful*
    lusty desire* desirous seduc* sensual* sensuous* sex* erotic* arous* ravish* voluptuous*
    alluring naked* nude* undress* bosom* breast* thigh* lips virgin*
  zh: 恋人 情人 爱人 情侣 男友 女友 男朋友 女朋友 恋爱 爱情 热恋 约会 结婚 新娘 新郎 丈夫 妻子 亲吻 接吻 吻 浪漫 性感 裸体 心上人
  de: geliebt* liebhaber* verliebt* liebespaar* braut bräutigam heirat* küss* kuss romantis* sex* nackt* erotis* verführ*
  es: amante* novi* enamorad* beso* besa* romántic* espos* sensual* sex* desnud* seduc*
  fr: amant* amoureu* fiancé* mari marié* épou* baiser* embrass* romantique* sensuel* sex* nu nue nus nues sédui*
  it: amant* fidanzat* innamorat* spos* baci* romantic* sensual* sess* sexy nud* sedu*
  pt: amante* namorad* apaixonad* noiv* espos* beij* romântic* sensua* sex* nu nua nus nuas sedu*
  nl: minnaar* minnares* geliefde* verliefd* bruid* kus kust kussend* zoen* romantis* seks* sex* naakt*
  ru: любовни* возлюблен* влюбл* жених* невест* поцелу* целу* романти* секс* голая голый обнаж*
  ja: 恋人 恋 愛人 彼氏 キス デート 結婚 花嫁 裸 セクシー

# Never in a rewrite of a caption that mentions a child: looks, the body and revealing clothes.
appearance:
  en: >-
    pretty prettie* beautiful* beauty beauties gorgeous attractive handsome stunning hot hotte* ugly
    model models supermodel* body bodies curve* curvy slender skin legs hips waist tender* her_prince
    his_princess bikini* swimsuit* swimwear bathing_suit underwear lingerie panties shirtless topless
